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

// A scope, on a device, for loading, creating and allocating. These may happen during a capture of
// any mode, which they take no part in and must not spoil.
class BesideCapture {
 public:
  explicit BesideCapture(int device = CurrentDevice()) : device_(device) {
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
