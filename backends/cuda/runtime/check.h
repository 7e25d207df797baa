// What every caller of the CUDA runtime needs: its errors as op::Error, and the right device.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "backends/common/runtime/visible_devices.h"
#include "opdev/backend/device.h"

namespace opzero::cuda {

[[noreturn]] void FailWithCudaError(cudaError_t error, std::string_view call);

inline void Check(cudaError_t error, std::string_view call) {
  if (error != cudaSuccess) [[unlikely]] {
    FailWithCudaError(error, call);
  }
}

// For the answer to a query of a stream or an event.
inline bool IsDone(cudaError_t answer, std::string_view call) {
  if (answer != cudaErrorNotReady) Check(answer, call);
  return answer == cudaSuccess;
}

// Fails where CUDA cannot be used: with no driver, with no device, or in the child of a process
// that had started it.
const runtime::VisibleDevices& Devices();

// Devices go by opzero's numbers everywhere but in the arguments and results of CUDA's functions.
inline int CudaNumberOf(int device) { return Devices().NativeOf(device); }

int DeviceAttribute(cudaDeviceAttr attribute, int device = CurrentDevice());

// Makes a device and its context current for a scope, or fails as Devices does. The program
// may call cudaSetDevice too, so nothing else can be relied on. A launch already runs inside one,
// for its stream's device.
class DeviceScope {
 public:
  explicit DeviceScope(int device = CurrentDevice());
  ~DeviceScope();

  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  // CUDA's numbers.
  int device_;
  int previous_ = 0;
};

}  // namespace opzero::cuda
