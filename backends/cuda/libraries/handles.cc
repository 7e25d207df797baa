#include "backends/cuda/libraries/handles.h"

#include <map>

#include "absl/base/no_destructor.h"
#include "backends/cuda/libraries/cudnn.h"
#include "backends/cuda/libraries/gemm.h"
#include "opdev/backend/device.h"
#include "opdev/process/per_thread.h"

namespace opzero::cuda::libraries {
namespace {

struct Handles {
  cublasLtHandle_t cublas = nullptr;
  CudnnHandles cudnn;
};

// Entries move between these maps as nodes, so their addresses last.
using HandlesByDevice = std::multimap<int, Handles>;

struct Idle {
  absl::Mutex mutex;
  HandlesByDevice handles ABSL_GUARDED_BY(mutex);
};

Idle& IdleHandles() {
  static absl::NoDestructor<Idle> idle;
  return *idle;
}

class Lease {
 public:
  ~Lease() {
    Idle& idle = IdleHandles();
    const absl::MutexLock lock(idle.mutex);
    idle.handles.merge(held_);
  }

  Handles& On(int device) {
    if (const auto found = held_.find(device); found != held_.end()) return found->second;
    Idle& idle = IdleHandles();
    const absl::MutexLock lock(idle.mutex);
    if (auto node = idle.handles.extract(device)) return held_.insert(std::move(node))->second;
    return held_.emplace(std::piecewise_construct, std::tuple(device), std::tuple())->second;
  }

 private:
  HandlesByDevice held_;
};

Handles& ThreadHandles() { return PerThread<Lease>().On(CurrentDevice()); }

}  // namespace

cublasLtHandle_t CublasHandle() {
  cublasLtHandle_t& kept = ThreadHandles().cublas;
  if (kept == nullptr) {
    cublasLtHandle_t made = nullptr;
    CheckCublas(cublasLtCreate(&made), "cublasLtCreate");
    kept = made;
  }
  return kept;
}

CudnnHandles& ThreadCudnnHandles() {
  CudnnHandles& handles = ThreadHandles().cudnn;
  for (cudnnHandle_t* kept : {&handles.planning, &handles.launching}) {
    if (*kept != nullptr) continue;
    cudnnHandle_t made = nullptr;
    CheckCudnn(cudnnCreate(&made), "cudnnCreate");
    *kept = made;
  }
  return handles;
}

}  // namespace opzero::cuda::libraries
