#pragma once

#include <cuda_runtime_api.h>

#include "backends/cuda/runtime/check.h"

namespace opzero::cuda {

// Whoever began the capture.
inline bool IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

// A scope, on the thread's device, for what phase 1 loads and creates. Phase 1 may run during a
// capture, which that work takes no part in and must not spoil.
class BesideCapture {
 public:
  BesideCapture() {
    Check(cudaThreadExchangeStreamCaptureMode(&mode_), "cudaThreadExchangeStreamCaptureMode");
  }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  DeviceScope device_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace opzero::cuda
