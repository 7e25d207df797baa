#include <algorithm>
#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "backends/cuda/families/pair_sort.h"
#include "level0/families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

#include "backends/cuda/families/top_k_arguments.inc"

constexpr KernelFunction kInBlock = {"sort.cuh", "SortInBlock", "SortArguments", 4};
constexpr KernelFunction kTopK = {"top_k.cuh", "TopK", "TopKArguments", 3};
constexpr KernelFunction kAroundRadix = {"sort.cuh", "SortAroundRadix", "SortArguments"};

uint64_t InfinityBits(op::DataType dtype) {
  switch (dtype) {
    case op::DataType::kFloat16:
      return 0x7C00;
    case op::DataType::kBFloat16:
      return 0x7F80;
    case op::DataType::kFloat32:
      return 0x7F80'0000;
    case op::DataType::kFloat64:
      return 0x7FF0'0000'0000'0000;
    default:
      return 0;
  }
}

KeyRule RuleFor(op::DataType dtype, bool descending) {
  const bool has_sign = (op::kSignedTypes | op::kFloatTypes).Contains(dtype);
  return {.sign = has_sign ? uint64_t{1} << (op::BitsOf(dtype) - 1) : 0,
          .infinity = InfinityBits(dtype),
          .truth = dtype == op::DataType::kBool,
          .descending = descending};
}

SortArguments SortArgumentsFor(const op::KernelCall& call) {
  const auto [axis, k, descending] = ArgumentsOf<SortCall>(call);
  const op::KernelTensor& x = call.inputs[0];
  const op::KernelTensor& values = call.outputs[0];
  const op::KernelTensor& indices = call.outputs[1];
  return {.lines = MakeLines(x.shape, OtherAxes(x.strides, axis),
                             {x.strides, values.strides, indices.strides}),
          .x = {.step = x.strides[axis]},
          .values = {.step = values.strides[axis]},
          .indices = {.step = indices.strides[axis]},
          .length = WideDivisor(x.shape[axis]),
          .k = k,
          .rule = RuleFor(x.dtype, descending),
          .wide_indices = indices.dtype == op::DataType::kInt64};
}

SortArguments WithAddresses(SortArguments p, const op::KernelLaunch& launch) {
  p.x.address = launch.addresses[0];
  p.values.address = launch.addresses[1];
  p.indices.address = launch.addresses[2];
  return p;
}

int64_t LengthOf(const op::KernelCall& call) {
  return call.inputs[0].shape[ArgumentsOf<SortCall>(call).axis];
}

class BlockSort final : public BoundKernel {
 public:
  explicit BlockSort(const op::KernelCall& call)
      : kernel_(LoadKernel(kInBlock, StorageName(call.inputs[0].dtype))),
        arguments_(SortArgumentsFor(call)) {
    arguments_.pitch_bits = BitsFor(LengthOf(call));
    // Enough lines to give every thread a pair of slots.
    arguments_.tile_bits = std::max(0, kBlockBits + 1 - arguments_.pitch_bits);
  }

  void Run(const KernelArguments& launch) const override {
    const SortArguments p = WithAddresses(arguments_, launch);
    kernel_.Launch(GridOfBlocks(DivideUp(p.lines.count, 1 << p.tile_bits)), &p, launch.stream);
  }

 private:
  DeviceKernel kernel_;
  SortArguments arguments_;
};

// All lines go through one sort, which keeps the device busy however few they are.
class RadixSort final : public BoundKernel {
 public:
  explicit RadixSort(const op::KernelCall& call)
      : kernel_(LoadKernel(kAroundRadix, StorageName(call.inputs[0].dtype))),
        arguments_(SortArgumentsFor(call)),
        by_key_(op::NumElements(call.inputs[0].shape), std::min(WantedBits(call), kMaxKeyBits)) {
    if (WantedBits(call) > kMaxKeyBits) {
      by_line_.emplace(op::NumElements(call.inputs[0].shape), kMaxKeyBits,
                       BitsFor(arguments_.lines.count));
    }
  }

  uint64_t workspace_size() const override {
    return std::max(by_key_.workspace_size(), by_line_ ? by_line_->workspace_size() : 0);
  }
  int launch_count() const override { return by_line_ ? 5 : 3; }

  void Run(const KernelArguments& launch) const override {
    SortArguments p = WithAddresses(arguments_, launch);
    const auto run = [&](SortStage stage, const Pairs& pairs) {
      p.stage = stage;
      p.pairs = pairs;
      kernel_.Launch(GridOfItems(pairs.count), &p, launch.stream);
    };
    run(SortStage::kMakeKeys, by_key_.Unsorted(launch));
    Pairs sorted = by_key_.Run(p.pairs, launch);
    if (by_line_) {
      run(SortStage::kKeyByLine, sorted);
      sorted = by_line_->Run(sorted, launch);
    }
    run(SortStage::kEmit, sorted);
  }

 private:
  static constexpr int kMaxKeyBits = std::numeric_limits<uint64_t>::digits;

  int WantedBits(const op::KernelCall& call) const {
    return op::BitsOf(call.inputs[0].dtype) + BitsFor(arguments_.lines.count);
  }

  DeviceKernel kernel_;
  SortArguments arguments_;
  PairSort by_key_;
  std::optional<PairSort> by_line_;
};

// Each launch keeps the best k of every part of a line, until one part is left.
class TopKInRounds final : public BoundKernel {
 public:
  static bool Suits(const op::KernelCall& call) {
    // Sorting this many takes no more instructions than choosing among them.
    constexpr int64_t kShortLine = 1024;
    const int64_t length = LengthOf(call);
    const int64_t k = ArgumentsOf<SortCall>(call).k;
    return length > kShortLine && length <= std::numeric_limits<uint32_t>::max() &&
           k <= std::min<int64_t>(kLargestTopK, length / 2);
  }

  explicit TopKInRounds(const op::KernelCall& call)
      : kernel_(LoadKernel(kTopK, StorageName(call.inputs[0].dtype))),
        sort_(SortArgumentsFor(call)),
        candidates_{LengthOf(call)} {
    sort_.pitch_bits = BitsFor(sort_.k);
    while (candidates_.back() > kTopKPart) candidates_.push_back(Survivors(candidates_.back()));
  }

  uint64_t workspace_size() const override {
    return (PositionsAfter(0) + PositionsAfter(1)) * sizeof(uint32_t);
  }
  int launch_count() const override { return static_cast<int>(candidates_.size()); }

  void Run(const KernelArguments& launch) const override {
    TopKArguments p = {.sort = WithAddresses(sort_, launch)};
    for (size_t round = 0; round < candidates_.size(); ++round) {
      const int64_t parts = DivideUp(candidates_[round], kTopKPart);
      p.candidates = candidates_[round];
      p.parts = WideDivisor(parts);
      p.survivors = Survivors(p.candidates);
      p.from = p.to;
      // The rounds write two arrays in turn.
      p.to = static_cast<uint32_t*>(launch.workspace) + (round % 2 == 0 ? 0 : PositionsAfter(0));
      kernel_.Launch(GridOfBlocks(sort_.lines.count * parts), &p, launch.stream);
    }
  }

 private:
  int64_t Survivors(int64_t candidates) const {
    return candidates / kTopKPart * sort_.k + std::min(candidates % kTopKPart, sort_.k);
  }

  // How many a round leaves in the workspace.
  int64_t PositionsAfter(size_t round) const {
    return round + 1 < candidates_.size() ? sort_.lines.count * candidates_[round + 1] : 0;
  }

  DeviceKernel kernel_;
  SortArguments sort_;
  std::vector<int64_t> candidates_;  // Of a line, in each round.
};

class SortFamily final : public KernelFamily {
 public:
  std::string Refusal(const op::KernelCall& call) const override {
    const int64_t count = op::NumElements(call.inputs[0].shape);
    if (LengthOf(call) <= kBlockSortCapacity || count <= PairSort::kMaxCount ||
        TopKInRounds::Suits(call)) {
      return {};
    }
    return absl::StrCat("a CUDA sort of rows longer than ", kBlockSortCapacity, " takes at most ",
                        PairSort::kMaxCount, " elements, not ", count);
  }

  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    if (TopKInRounds::Suits(call)) return std::make_unique<TopKInRounds>(call);
    if (LengthOf(call) <= kBlockSortCapacity) return std::make_unique<BlockSort>(call);
    return std::make_unique<RadixSort>(call);
  }
};

const bool kSortRegistered =
    RegisterKernelFamily(SortCall::kName, "cuda", std::make_unique<SortFamily>());

}  // namespace
}  // namespace opzero::cuda
