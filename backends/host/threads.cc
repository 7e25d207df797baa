#include "backends/host/threads.h"

#include <omp.h>

#include <algorithm>

#include "backends/host/threading/crew.h"
#include "opdev/process/per_thread.h"

namespace opzero::host {

int ThreadCount() { return omp_get_max_threads(); }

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
