#include <memory>

#include "backends/host/threads.h"
#include "level0/philox/philox.h"
#include "opdev/backend/registry.h"

namespace opzero::host {
namespace {

using element::Distribution;
using element::Draw;

using Fill = void (*)(Draw draw, Range blocks, void* out, int64_t count);

template <Distribution kDistribution, typename T>
void FillBlocks(Draw draw, Range blocks, void* out, int64_t count) {
  for (int64_t n = blocks.first; n < blocks.first + blocks.count; ++n) {
    element::DrawnBlock<kDistribution, T>(draw, n).StoreWithin(static_cast<T*>(out), count);
  }
}

Fill FillFor(const RandomFill& call) {
  return element::VisitType(call.dtype, [&]<typename T>() -> Fill {
    if constexpr (op::kFloatTypes.Contains(element::kDataTypeOf<T>)) {
      return call.distribution == Distribution::kUniform ? FillBlocks<Distribution::kUniform, T>
                                                         : FillBlocks<Distribution::kNormal, T>;
    } else {
      op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "dtype ", call.dtype, " is not a float");
    }
  });
}

class Random final : public BoundKernel {
 public:
  explicit Random(const RandomFill& call) : call_(call), fill_(FillFor(call)) {}

  void Run(const KernelArguments& arguments) const override {
    constexpr double kWorkPerElement = 16;
    const Draw draw = DrawAt(call_.has_input ? arguments.addresses[0] : arguments.scalars.data());
    const int shares = SharesFor(kWorkPerElement * static_cast<double>(call_.count));
    RunShares(shares, [&](int share) {
      fill_(draw, ShareOf(call_.blocks(), share, shares), arguments.addresses.back(), call_.count);
    });
  }

 private:
  RandomFill call_;
  Fill fill_;
};

class RandomFamily final : public KernelFamily {
 public:
  bool takes_strides() const override { return false; }
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<Random>(RandomFill::Of(call));
  }
};

[[maybe_unused]] const bool kRegistered =
    RegisterKernelFamily(RandomCall::kName, "host", std::make_unique<RandomFamily>());

}  // namespace
}  // namespace opzero::host
