#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "backends/host/threading/clocks.h"
#include "backends/host/threading/openmp_team.h"
#include "backends/host/threading/pool.h"

namespace opzero::host {

// Chooses who runs one thread's parallel calls: that thread alone, its pool, or its OpenMP team.
class Crew {
 public:
  Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  void Run(int shares, int threads, absl::FunctionRef<void(int)> run);

 private:
  // CPU time so far.
  struct Usage {
    Clock::duration crew;
    Clock::duration others;
  };

  void ForgetParent();
  void Survey(int threads);

  Pool pool_;
  OpenMpTeam team_;
  uint32_t forks_;
  bool running_ = false;
  int cores_ = 1;
  Clock::time_point next_survey_;
  std::optional<Usage> usage_;
};

}  // namespace opzero::host
