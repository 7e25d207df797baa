// Shows opzero's spans to NVIDIA's profilers, which can lay them over the device's own timeline.
#include "opdev/process/profiler.h"

#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

#include "opdev/process/log.h"

namespace opzero::cuda {
namespace {

class CudaProfiler final : public NativeProfiler {
 public:
  void Start() const override { Report(cudaProfilerStart(), "cudaProfilerStart"); }
  void Stop() const override { Report(cudaProfilerStop(), "cudaProfilerStop"); }
  void Enter(const char* name) const override { nvtxRangePushA(name); }
  void Leave() const override { nvtxRangePop(); }

 private:
  // The trace is of use without them.
  static void Report(cudaError_t error, const char* call) {
    if (error == cudaSuccess) return;
    // Otherwise the program's next check would take this failure for its own.
    cudaGetLastError();
    Log().warn("{} failed: {}", call, cudaGetErrorString(error));
  }
};

[[maybe_unused]] const bool kRegistered = RegisterNativeProfiler(*new CudaProfiler);

}  // namespace
}  // namespace opzero::cuda
