// From kernel text to a launch, for every kernel family.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "backends/cuda/jit/compiler.h"

namespace opzero::cuda {

struct Grid {
  uint32_t blocks_x = 1;
  uint32_t blocks_y = 1;  // At most 65,535.
  uint32_t threads = 1;
};

// A handle to a loaded kernel. Kernels stay loaded until the process ends, since a queued launch or
// a captured graph may still name them.
class DeviceKernel {
 public:
  // For phase 1. Makes the kernel ready on the calling thread's device, from memory, from the disk
  // cache or by compiling it.
  static DeviceKernel Load(const KernelSource& source);

  // Copies the kernel's one parameter from `parameter`. Does not allocate or wait.
  void Launch(const Grid& grid, const void* parameter, void* stream) const;

 private:
  explicit DeviceKernel(cudaKernel_t kernel) : kernel_(kernel) {}

  cudaKernel_t kernel_;
};

}  // namespace opzero::cuda
