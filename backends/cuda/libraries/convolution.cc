// The convolution family, on cuDNN's graph API.
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "backends/cuda/libraries/convolution_plan.h"
#include "backends/cuda/libraries/handles.h"
#include "backends/cuda/libraries/offer.h"
#include "backends/cuda/libraries/own_kernel.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda::libraries {
namespace {

using Offers = OfferCache<ConvolutionPlan>;

Offers::Entry OfferFor(const LibraryCall& form) {
  return Offers::Find(form, [&] {
    const BesideCapture scope;
    CudnnHandles& handles = ThreadCudnnHandles();
    return Offer<ConvolutionPlan>(WorkspaceLimit(form), [&](Alignment alignment, uint64_t limit) {
      return PlanConvolution(form, alignment, limit, {.handle = handles.planning},
                             handles.compiled_plans);
    });
  });
}

CudnnDescriptor VariantPack(const op::KernelLaunch& launch) {
  const int64_t count = std::ssize(launch.addresses);
  std::array<int64_t, kMaxProductOperands> ids{};
  for (size_t slot = 0; slot < ids.size(); ++slot) ids[slot] = TensorId(slot);
  return CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .SetArray(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids.data())
      .SetArray(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
                static_cast<const void*>(launch.addresses.data()))
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, launch.workspace)
      .Finalize();
}

class LibraryConvolution final : public BoundKernel {
 public:
  LibraryConvolution(const LibraryCall& call, Offers::Entry offer)
      : offer_(std::move(offer)), handles_(ThreadCudnnHandles()) {
    if (!offer_->misaligned) {
      last_resort_ = std::make_unique<OwnKernel>(ContractionOfConvolution(call));
    }
  }

  uint64_t workspace_size() const override { return offer_->aligned->workspace_size; }

  void Run(const KernelArguments& launch) const override {
    const ConvolutionPlan* plan = offer_->For(launch.addresses);
    if (plan == nullptr) return last_resort_->Run(launch);
    auto* const stream = static_cast<cudaStream_t>(launch.stream);
    Addresses addresses{};
    std::ranges::copy(launch.addresses, addresses.begin());
    addresses.back() = launch.workspace;

    const absl::MutexLock lock(handles_.launch_mutex);
    // A pack cannot be changed, and making one takes host memory.
    if (addresses != packed_) {
      pack_ = VariantPack(launch);
      packed_ = addresses;
    }
    CheckCudnn(cudnnSetStream(handles_.launching, stream), "cudnnSetStream");
    CheckCudnn(cudnnBackendExecute(handles_.launching, plan->plan.get(), pack_->get()),
               "cudnnBackendExecute");
  }

 private:
  using Addresses = std::array<void*, kMaxProductOperands + 1>;

  Offers::Entry offer_;
  CudnnHandles& handles_;
  std::unique_ptr<OwnKernel> last_resort_;
  // The last launch's pack and what it holds, guarded by the handles' mutex.
  mutable std::optional<CudnnDescriptor> pack_;
  mutable Addresses packed_{};
};

class ConvolutionFamily final : public LibraryFamily {
 public:
  // A call that is left as it came goes to a kernel of our own.
  std::string Fit(LibraryCall& call) const override {
    if (!MatchActions(call)) return kOnlyActions;
    std::string refusal;
    for (LibraryCall& form : CudnnForms(call)) {
      const Offers::Entry offer = OfferFor(form);
      if (offer->aligned) {
        call = std::move(form);
        return {};
      }
      refusal = offer->refusal;
    }
    return !call.has_epilogue() ? "" : refusal;
  }

  std::unique_ptr<BoundKernel> Bind(const LibraryCall& call) const override {
    if (IsCudnnForm(call)) {
      if (Offers::Entry offer = OfferFor(call); offer->aligned) {
        return std::make_unique<LibraryConvolution>(call, std::move(offer));
      }
    }
    return std::make_unique<OwnKernel>(ContractionOfConvolution(call));
  }
};

const bool kConvolutionRegistered =
    RegisterKernelFamily(ConvolutionCall::kName, "cuda", std::make_unique<ConvolutionFamily>());

}  // namespace
}  // namespace opzero::cuda::libraries
