// Work that threads take piece by piece.
#pragma once

#include <atomic>
#include <cstdint>
#include <new>

#include "backends/host/threads.h"

namespace opzero::host {

// Calls run(task, memory) for each task below `count`, with a dirty Memory of the thread's own.
// Threads take tasks as they come free, so no result may depend on which one does.
template <typename Memory, typename Function>
void RunTasks(int shares, int64_t count, const Function& run) {
  std::atomic<int64_t> next = shares;
  RunShares(shares, [&](int share) {
    Memory& memory = *new (Scratch(sizeof(Memory))) Memory;
    for (int64_t task = share; task < count; task = next.fetch_add(1, std::memory_order_relaxed)) {
      run(task, memory);
    }
  });
}

}  // namespace opzero::host
