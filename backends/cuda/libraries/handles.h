// The libraries' handles, for each thread and device.
#pragma once

#include <cublasLt.h>
#include <cudnn_graph.h>

#include "absl/synchronization/mutex.h"
#include "backends/cuda/libraries/convolution_plan.h"

namespace opzero::cuda::libraries {

// A kernel launches with the handles of the thread that bound it, so a launch on another thread
// creates nothing. They are never destroyed, which would wait for the device: those of a thread
// that has ended go to the next that needs some.
//
// Both functions are for phase 1, inside a BesideCapture, and create on first use.

// Threads may share it.
cublasLtHandle_t CublasHandle();

// Only one thread at a time may use a cuDNN handle. There are two, so that no launch has to wait
// while a plan is compiled.
struct CudnnHandles {
  cudnnHandle_t planning = nullptr;
  cudnnHandle_t launching = nullptr;
  // Also guards the plans made with `planning`, since not all engines can be run by two threads.
  absl::Mutex launch_mutex;
  // They last as long as the handles, so threads that come and go do not add to them.
  CompiledPlans compiled_plans;
};

CudnnHandles& ThreadCudnnHandles();

}  // namespace opzero::cuda::libraries
