#pragma once

#include <optional>

#include "backends/host/threading/clocks.h"
#include "backends/host/threading/job.h"

namespace opzero::host {

// The calling thread's OpenMP threads. After a region of another library's, such as PyTorch, they
// spin on every core for milliseconds, where helpers would have to compete with them. So while they
// do, they are given the work. A region waits for every member, so at other times they are not.
class OpenMpTeam {
 public:
  // Runs an empty region to learn a member's clock, unless one is known. In the child of a fork the
  // members may be the parent's, and a region would never end, so there it does nothing.
  void Meet();

  // Does nothing and returns false, unless the team is spinning and has not stalled lately.
  bool TryToRun(Job& job, Clock::time_point now);

 private:
  bool IsSpinning();

  std::optional<clockid_t> member_;
  Clock::time_point next_try_;
  Clock::time_point next_look_;
};

}  // namespace opzero::host
