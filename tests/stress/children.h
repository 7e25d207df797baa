// Cases that run in other processes and threads.
//
// A child has cold caches only if its parent has not used the library. So a suite that needs that
// never does, and has a name that ends in DeathTest, which GoogleTest runs before all others.
#pragma once

#include <gtest/gtest.h>

#include <functional>

namespace harness {

// Runs `body` in `count` children at once. Each must return in time, with no failure or exception.
testing::AssertionResult PassesInChildren(const std::function<void()>& body, int count = 1,
                                          unsigned seconds = 120);

// Runs `body(t)` on `count` threads of device 0 that start together.
void OnThreads(int count, const std::function<void(int)>& body);

}  // namespace harness
