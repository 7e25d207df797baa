#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "backends/cuda/runtime/check.h"

namespace opzero::cuda {

// Runs `release` on `device`, for destructors: a failure is logged, not thrown.
void ReleaseOn(int device, absl::FunctionRef<void()> release) noexcept;

template <auto kDestroy>
struct Destroyer {
  int device;

  template <typename Handle>
  void operator()(Handle handle) const noexcept {
    ReleaseOn(device, [handle] { Check(kDestroy(handle), "releasing a CUDA object"); });
  }
};

// A CUDA handle or allocation, and the function that destroys it.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace opzero::cuda
