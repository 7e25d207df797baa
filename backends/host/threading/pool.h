#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/host/threading/clocks.h"
#include "backends/host/threading/job.h"
#include "backends/host/threading/scratch_pages.h"

namespace opzero::host {

// One thread's helpers. Each is offered a lot of its own, so that it meets the same data in call
// after call, and whoever is done takes the lots that nobody has claimed. So a call never waits for
// a helper that has not begun.
class Pool {
 public:
  static constexpr int kMostLots = 1024;

  Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // On this thread and on `threads` - 1 helpers, or as many as can be started.
  void Run(Job& job, int threads);

  // For the child of a fork, which has the helpers' memory but not their threads.
  void ForgetThreads();

  // How many cores the helpers may run on.
  int Cores() const;
  Clock::duration CpuTimeOfHelpers() const;

  // Null unless the calling thread is a helper.
  static ScratchPages* HelperScratch();

 private:
  struct Helper;
  using Word = std::atomic<uint32_t>;
  static constexpr int kLotsPerGroup = 32;

  // A bit for each lot, and so for the helper that it is offered to. Lot 0 is the caller's.
  struct Group {
    Word unclaimed;
    Word asleep;
  };

  bool StartHelper();
  void Offer(int lots, int threads);
  bool IsOffered(int lot) const;
  bool Claim(int lot);
  int RunUnclaimed(Job& job);
  void AwaitHelpers(Clock::duration spin);

  void Help(int lot);
  void Finish(int lots);
  void Sleep(int lot);

  // With the first groups, these are all that threads exchange, in one cache line.
  alignas(64) Job* job_ = nullptr;
  Word unfinished_;
  std::atomic<int> threads_;
  std::atomic<int> caller_core_;
  std::atomic<bool> stopping_;
  std::array<Group, kMostLots / kLotsPerGroup> groups_;

  std::vector<std::unique_ptr<Helper>> helpers_;
  Clock::time_point next_start_;
};

}  // namespace opzero::host
