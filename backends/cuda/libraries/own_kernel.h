// Our own kernels for what the libraries do not take: any dtypes, strides, alignment and epilogue.
#pragma once

#include <cstdint>
#include <string_view>

#include "backends/cuda/jit/device_kernel.h"
#include "backends/cuda/libraries/contraction.h"
#include "opdev/backend/backend.h"

namespace opzero::cuda::libraries {

// The kernel that calls `function<argument>`, from one of this folder's .cuh files, on its
// parameter.
KernelSource SourceOf(std::string_view header, std::string_view function, std::string_view argument,
                      std::string_view parameter);

inline const char* WeightTypeName(Storage weights) {
  return weights == Storage::kFloat16 ? "Half" : "BFloat16";
}

enum class OwnForm : uint8_t { kTiles, kDots, kFewRows };

// The text depends on nothing else. Only the few-rows kernel's depends on the weights' dtype.
KernelSource OwnKernelSource(OwnForm form, bool has_windows, Storage weights);

class OwnKernel final : public BoundKernel {
 public:
  explicit OwnKernel(const ContractionCall& call);

  void Run(const KernelArguments& launch) const override {
    RunBatches(launch, 0, call_.parameter.batches.count);
  }
  // One launch, for `count` of the batches.
  void RunBatches(const op::KernelLaunch& launch, int64_t first, int64_t count) const;

 private:
  int64_t BlocksFor(int64_t pieces) const;

  ContractionCall call_;
  OwnForm form_;
  DeviceKernel kernel_;
};

}  // namespace opzero::cuda::libraries
