// Attention on cuDNN, with our own kernel behind it for what cuDNN would answer differently.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cuda/attention/form.h"
#include "opdev/backend/backend.h"

namespace opzero::cuda::attention {

class OwnAttention : public BoundKernel {
 public:
  void Run(const KernelArguments& launch) const final { RunIf(nullptr, launch); }
  // Its launches do nothing if `needed` is not null, and is then 0 in device memory.
  virtual void RunIf(const uint32_t* needed, const KernelArguments& launch) const = 0;
};

// A kernel that runs the call on cuDNN, or `own` if that cannot be.
std::unique_ptr<BoundKernel> PreferLibrary(const op::KernelCall& call,
                                           const AttentionProblem& problem,
                                           std::unique_ptr<OwnAttention> own,
                                           int64_t score_bytes = kScoreBytesOfSlice);

}  // namespace opzero::cuda::attention
