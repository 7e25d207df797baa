#include "backends/cuda/libraries/library_product.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backends/cuda/libraries/gemm.h"
#include "backends/cuda/libraries/handles.h"
#include "backends/cuda/libraries/offer.h"
#include "backends/cuda/libraries/own_kernel.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "opdev/process/log.h"

namespace opzero::cuda::libraries {
namespace {

// For the calls along a product's last batch axis, of which the last may be shorter.
struct Gemms {
  Gemms(cublasLtHandle_t handle, const Product& product, MathMode mode, Alignment alignment,
        uint64_t workspace_limit)
      : full(handle, product, product.batches_per_call(), mode, alignment, workspace_limit),
        workspace_size(full.workspace_size) {
    if (const int64_t batches = product.batch.back() % product.batches_per_call(); batches > 0) {
      shorter.emplace(handle, product, batches, mode, alignment, workspace_limit);
      workspace_size = std::max(workspace_size, shorter->workspace_size);
    }
  }

  Gemm full;
  std::optional<Gemm> shorter;
  uint64_t workspace_size;
};

using GemmOffers = OfferCache<Gemms>;

// What NVIDIA recommends.
uint64_t GemmWorkspaceLimit() {
  constexpr int kHopper = 9;
  return (DeviceAttribute(cudaDevAttrComputeCapabilityMajor) >= kHopper ? 32 : 4) << 20;
}

GemmOffers::Entry GemmOfferFor(const LibraryCall& call, const Product& product) {
  return GemmOffers::Find(call, [&] {
    const BesideCapture scope;
    return Offer<Gemms>(
        GemmWorkspaceLimit(), [&, handle = CublasHandle()](Alignment alignment, uint64_t limit) {
          return Gemms(handle, product, ArgumentsOf<MatMulCall>(call).math_mode, alignment, limit);
        });
  });
}

class LibraryMatMul final : public BoundKernel {
 public:
  LibraryMatMul(Product product, GemmOffers::Entry offer)
      : product_(std::move(product)),
        offer_(std::move(offer)),
        last_resort_(ContractionOf(product_)) {}

  uint64_t workspace_size() const override { return offer_->aligned->workspace_size; }
  int launch_count() const override { return static_cast<int>(product_.calls()); }

  void Run(const KernelArguments& launch) const override {
    std::array<void*, kMaxProductOperands> storage{};
    const std::span addresses(storage.data(), launch.addresses.size());
    const int64_t line = product_.batch.back();
    const int64_t batches = op::NumElements(product_.batch);
    for (int64_t first = 0, count = 0; first < batches; first += count) {
      count = std::min(product_.batches_per_call(), line - first % line);
      product_.ForEachOperand([&](const MatrixStack& operand) {
        addresses[operand.slot] = static_cast<std::byte*>(launch.addresses[operand.slot]) +
                                  product_.BytesBefore(first, operand);
      });
      if (!CallLibrary(launch, addresses, count)) last_resort_.RunBatches(launch, first, count);
    }
  }

 private:
  bool CallLibrary(const KernelArguments& launch, std::span<void* const> addresses,
                   int64_t batches) const {
    const Gemms* gemms = offer_->For(addresses);
    if (gemms == nullptr) return false;
    const Gemm& gemm = batches == product_.batches_per_call() ? gemms->full : *gemms->shorter;
    if (gemm.Launch(addresses, launch.workspace, launch.stream)) return true;
    Log().debug("cuBLASLt refuses to run the algorithm that it offered");
    return false;
  }

  Product product_;
  GemmOffers::Entry offer_;
  OwnKernel last_resort_;
};

// It takes one call of the library.
class Int8MatMul final : public BoundKernel {
 public:
  Int8MatMul(GemmOffers::Entry offer, std::unique_ptr<BoundKernel> own)
      : offer_(std::move(offer)), own_(std::move(own)) {}

  uint64_t workspace_size() const override { return offer_->aligned->workspace_size; }

  void Run(const KernelArguments& launch) const override {
    const Gemms* gemms = offer_->For(launch.addresses);
    if (gemms == nullptr ||
        !gemms->full.Launch(launch.addresses, launch.workspace, launch.stream)) {
      own_->Run(launch);
    }
  }

 private:
  GemmOffers::Entry offer_;
  std::unique_ptr<BoundKernel> own_;
};

}  // namespace

bool TakesManySmallCalls(const Product& product) {
  constexpr int64_t kManyCalls = 8;
  constexpr double kProductsPerLaunch = 1 << 24;
  constexpr int64_t kMostCalls = 1 << 16;
  const double products =
      static_cast<double>(product.batches_per_call() * product.rows * product.columns) *
      product.depth;
  return product.calls() > (products < kProductsPerLaunch ? kManyCalls : kMostCalls);
}

std::string LibraryRefusal(const LibraryCall& call) {
  return GemmOfferFor(call, ProductOf(call))->refusal;
}

std::unique_ptr<BoundKernel> BindLibraryProduct(const LibraryCall& call) {
  Product product = ProductOf(call);
  GemmOffers::Entry offer = GemmOfferFor(call, product);
  if (!offer->aligned) return nullptr;
  return std::make_unique<LibraryMatMul>(std::move(product), std::move(offer));
}

std::unique_ptr<BoundKernel> BindInt8Product(const LibraryCall& call,
                                             std::unique_ptr<BoundKernel> own) {
  const Product product = ProductOf(call);
  if (product.calls() > 1) return own;
  GemmOffers::Entry offer = GemmOfferFor(call, product);
  if (!offer->aligned) return own;
  return std::make_unique<Int8MatMul>(std::move(offer), std::move(own));
}

}  // namespace opzero::cuda::libraries
