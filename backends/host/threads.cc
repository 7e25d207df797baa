#include "backends/host/threads.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "backends/host/shared_cores.h"
#include "backends/host/threading/crew.h"
#include "opdev/process/per_thread.h"

namespace opzero::host {

namespace {

constinit std::atomic<int> sharers = 1;

}  // namespace

int ThreadCount() {
  const int most = omp_get_max_threads();
  const int among = sharers.load(std::memory_order_relaxed);
  if (among == 1) return most;
  // Any other count is one that the program chose.
  static const int kUnchosen = omp_get_num_procs();
  return most == kUnchosen ? std::max(most / among, 1) : most;
}

void ShareCoresAmong(int processes) {
  if (std::getenv("OMP_NUM_THREADS") == nullptr && processes > sharers) sharers = processes;
}

int SharesFor(double work) {
  // A few microseconds, which is what a hand-off costs.
  constexpr double kLeastWork = 48 * 1024;
  if (work < 2 * kLeastWork) return 1;
  return static_cast<int>(std::min<double>(work / kLeastWork, ThreadCount()));
}

void RunShares(int shares, absl::FunctionRef<void(int)> run) {
  if (shares <= 1 || Pool::HelperScratch() != nullptr) {
    for (int share = 0; share < shares; ++share) run(share);
    return;
  }
  PerThread<Crew>().Run(shares, ThreadCount(), run);
}

std::byte* Scratch(int64_t bytes) {
  ScratchPages* const of_helper = Pool::HelperScratch();
  return (of_helper != nullptr ? *of_helper : PerThread<ScratchPages>()).Reserve(bytes);
}

}  // namespace opzero::host
