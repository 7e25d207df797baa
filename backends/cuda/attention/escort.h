// The launches of escort.cuh for one call.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/attention/form.h"
#include "backends/cuda/attention/plan.h"
#include "backends/cuda/fused/parameters.h"
#include "backends/cuda/jit/device_kernel.h"

namespace opzero::cuda::attention {

#include "backends/cuda/attention/escort.inc"

KernelSource EscortSource();

class Escort {
 public:
  // Both must outlive it.
  Escort(const AttentionProblem& problem, const LibraryForm& form);

  int launch_count() const { return !before_.tasks.empty() + !after_.tasks.empty(); }

  // `ports` are the addresses of the form's whole tensors.
  EscortArguments ArgumentsFor(const op::KernelLaunch& launch, const PortAddresses& ports) const;
  void LaunchBefore(EscortArguments& p, void* stream) const { Launch(before_, p, stream); }
  void LaunchAfter(EscortArguments& p, void* stream) const { Launch(after_, p, stream); }

 private:
  struct Round {
    void Add(Task task, int64_t items);

    std::vector<Task> tasks;
    int64_t most_items = 0;
  };

  void AddBackwardTasks();
  void Launch(const Round& round, EscortArguments& p, void* stream) const;

  const AttentionProblem& problem_;
  const LibraryForm& form_;
  EscortArguments sizes_;
  Round before_, after_;
  std::optional<DeviceKernel> kernel_;
};

}  // namespace opzero::cuda::attention
