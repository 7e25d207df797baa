#include "opdev/backend/backend.h"

#include "absl/base/no_destructor.h"
#include "backends/cuda/fused/fused_kernel.h"
#include "backends/cuda/upload.h"
#include "opdev/backend/device.h"

namespace opzero {
namespace {

class CudaBackend final : public Backend {
 public:
  std::string_view name() const override { return "cuda"; }
  uint64_t BindingContext() const override { return CurrentDevice(); }

  std::string Refusal(const Program& program) const override { return cuda::FusedRefusal(program); }

  std::unique_ptr<FusedKernel> Compile(const Program& program) const override {
    return cuda::MakeFusedKernel(program);
  }

  std::unique_ptr<BoundKernel> BindUpload(int64_t bytes) const override {
    return cuda::BindUpload(bytes);
  }
};

}  // namespace

const Backend& ActiveBackend() {
  static const absl::NoDestructor<CudaBackend> backend;
  return *backend;
}

}  // namespace opzero
