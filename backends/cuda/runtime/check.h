// What every caller of the CUDA runtime needs: its errors as op::Error, and the right device.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "opdev/backend/device.h"

namespace opzero::cuda {

[[noreturn]] void FailWithCudaError(cudaError_t error, std::string_view call);

inline void Check(cudaError_t error, std::string_view call) {
  if (error != cudaSuccess) [[unlikely]] {
    FailWithCudaError(error, call);
  }
}

// At least 1. Fails where CUDA cannot be used: with no driver, with no device, or in the child of a
// process that had started it.
int CountDevices();

// Makes a device and its context current for a scope, or fails as CountDevices does. The program
// may call cudaSetDevice too, so nothing else can be relied on. A launch already runs inside one,
// for its stream's device.
class DeviceScope {
 public:
  explicit DeviceScope(int device = CurrentDevice());
  ~DeviceScope();

  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace opzero::cuda
