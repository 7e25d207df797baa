#pragma once

#include <chrono>
#include <ctime>

namespace opzero::host {

using Clock = std::chrono::steady_clock;

// What a thread's or process's CPU clock reads, or zero if its owner has ended.
inline Clock::duration CpuTime(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace opzero::host
