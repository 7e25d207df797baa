// What a thread did before a case, none of which may show in the case's results.
#pragma once

#include <cstdint>

namespace harness {

// Makes a few seeded calls that leave unusual things in the thread's pools and caches: views at odd
// addresses, rank 0, virtual and blocked tensors, failures, and executors that never run.
void MakeOtherCalls(uint64_t seed);

}  // namespace harness
