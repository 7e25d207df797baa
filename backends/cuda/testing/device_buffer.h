#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "backends/common/testing/elements.h"
#include "backends/cuda/runtime/check.h"

namespace opzero::cuda {

// A copy of some bytes on the device, `skew` bytes past an aligned address.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(const Bytes& bytes, size_t skew = 0) : size_(bytes.size()), skew_(skew) {
    if (bytes.empty()) return;
    void* memory = nullptr;
    Check(cudaMalloc(&memory, skew + size_), "cudaMalloc");
    memory_.reset(memory);
    Check(cudaMemcpy(data(), bytes.data(), size_, cudaMemcpyHostToDevice), "cudaMemcpy");
    Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::byte* data() const {
    return size_ == 0 ? nullptr : static_cast<std::byte*>(memory_.get()) + skew_;
  }

  Bytes Read() const {
    Bytes bytes(size_);
    Check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    Check(cudaMemcpy(bytes.data(), data(), size_, cudaMemcpyDeviceToHost), "cudaMemcpy");
    return bytes;
  }

 private:
  struct Free {
    void operator()(void* memory) const { cudaFree(memory); }
  };

  std::unique_ptr<void, Free> memory_;
  size_t size_;
  size_t skew_;
};

}  // namespace opzero::cuda
