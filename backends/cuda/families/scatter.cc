#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "backends/cuda/families/pair_sort.h"
#include "backends/cuda/fused/section.h"
#include "level0/families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

#include "backends/cuda/families/block_scatter_arguments.inc"

constexpr KernelFunction kScatterInBlock = {"block_scatter.cuh", "ScatterInBlock",
                                            "BlockScatterArguments", 4};
constexpr KernelFunction kInOrder = {"scatter.cuh", "ScatterInOrder", "ScatterArguments"};
constexpr KernelFunction kKeys = {"scatter.cuh", "ScatterKeys", "ScatterArguments"};
constexpr KernelFunction kRuns = {"scatter.cuh", "ScatterRuns", "ScatterArguments"};

// With this many lines, a thread for each keeps the device busy.
constexpr int64_t kManyLines = int64_t{1} << 16;
// With fewer, a sort is quicker than having each thread read more indices than this.
constexpr int64_t kLongestWalk = 1024;
constexpr int64_t kUpdatesPerShare = 4;

constexpr bool SameCombine(Combine ours, l0op::ScatterCombine theirs) {
  return static_cast<int>(ours) == static_cast<int>(theirs);
}
static_assert(SameCombine(Combine::kAssign, l0op::ScatterCombine::kAssign) &&
              SameCombine(Combine::kAdd, l0op::ScatterCombine::kAdd) &&
              SameCombine(Combine::kMultiply, l0op::ScatterCombine::kMultiply) &&
              SameCombine(Combine::kMax, l0op::ScatterCombine::kMax) &&
              SameCombine(Combine::kMin, l0op::ScatterCombine::kMin));

// The output's type, and the source's if that differs. A 16-bit float output is only ever assigned.
std::string ElementNames(const op::KernelCall& call) {
  const op::DataType dtype = call.outputs[0].dtype;
  const op::DataType source = call.inputs[1].dtype;
  if (source != dtype) return absl::StrCat(ArithmeticName(dtype), ", ", ArithmeticName(source));
  // Only a comparison tells signed integers from unsigned ones.
  if (ArgumentsOf<ScatterCall>(call).combine >= l0op::ScatterCombine::kMax) {
    return std::string(TypeName(dtype));
  }
  return std::string(op::kHalfTypes.Contains(dtype) ? StorageName(dtype) : ArithmeticName(dtype));
}

Lines LinesOver(const op::KernelCall& call, const op::Dims& axes) {
  return MakeLines(call.inputs[0].shape, axes,
                   {call.inputs[0].strides, call.inputs[1].strides, call.outputs[0].strides});
}

ScatterArguments InOrderArguments(const op::KernelCall& call) {
  const auto [axis, combine, wraps, fault] = ArgumentsOf<ScatterCall>(call);
  const op::KernelTensor& index = call.inputs[0];
  const op::KernelTensor& out = call.outputs[0];
  const Lines lines = LinesOver(call, OtherAxes(out.strides, axis));
  const int64_t shares = std::min({DivideUp(kManyLines, lines.count),
                                   DivideUp(index.shape[axis], kUpdatesPerShare), out.shape[axis]});
  return {.lines = lines,
          .index = {.step = index.strides[axis]},
          .source = {.step = call.inputs[1].strides[axis]},
          .out = {.step = out.strides[axis]},
          .length = WideDivisor(index.shape[axis]),
          .out_length = WideDivisor(out.shape[axis]),
          .combine = static_cast<Combine>(combine),
          .wide_indices = index.dtype == op::DataType::kInt64,
          .wraps = wraps,
          .fault_code = fault,
          .line_count = WideDivisor(lines.count),
          .shares = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(shares)))};
}

// Whole slices are sorted once, and not once for each column.
ScatterArguments SortedArguments(const op::KernelCall& call, ScatterArguments p) {
  op::Dims distinct;
  op::Dims repeated;
  for (const int64_t axis :
       OtherAxes(call.outputs[0].strides, ArgumentsOf<ScatterCall>(call).axis)) {
    (call.inputs[0].strides[static_cast<int>(axis)] == 0 ? repeated : distinct).push_back(axis);
  }
  p.lines = LinesOver(call, distinct);
  p.columns = LinesOver(call, repeated);
  p.column_count = WideDivisor(p.columns.count);
  p.skipped = p.lines.count * p.out_length.value;
  p.pairs.count = p.lines.count * static_cast<int64_t>(p.length.value);
  return p;
}

// The same with `width` neighbouring columns as one, if all such groups are aligned alike.
std::optional<ScatterArguments> InVectors(ScatterArguments p, int64_t width) {
  constexpr int kSource = 1;
  constexpr int kOut = 2;
  auto& inner = p.columns.strides[0];
  if (p.columns.rank == 0 || inner[kSource] != 1 || inner[kOut] != 1) return std::nullopt;
  inner[kSource] = inner[kOut] = width;
  const auto extent = static_cast<int64_t>(p.columns.extents[0].value);
  // `width` is a power of two, so it divides them all if it divides their union.
  int64_t bits = extent | p.source.step | p.out.step;
  for (const Lines* lines : {&p.lines, &p.columns}) {
    for (int axis = 0; axis < lines->rank; ++axis) {
      bits |= lines->strides[axis][kSource] | lines->strides[axis][kOut];
    }
  }
  if (bits % width != 0) return std::nullopt;
  p.columns.extents[0] = WideDivisor(extent / width);
  p.columns.count /= width;
  p.column_count = WideDivisor(p.columns.count);
  p.vectors = true;
  return p;
}

bool IsAligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kScatterVectorBytes == 0;
}

ScatterArguments WithAddresses(ScatterArguments p, const op::KernelLaunch& launch) {
  p.index.address = launch.addresses[0];
  p.source.address = launch.addresses[1];
  p.out.address = launch.addresses[2];
  p.fault = launch.fault;
  return p;
}

class InOrderScatter final : public BoundKernel {
 public:
  InOrderScatter(std::string_view element, const ScatterArguments& arguments)
      : kernel_(LoadKernel(kInOrder, element)), arguments_(arguments) {}

  void Run(const KernelArguments& launch) const override {
    const ScatterArguments p = WithAddresses(arguments_, launch);
    kernel_.Launch(GridOfItems(p.lines.count * p.shares), &p, launch.stream);
  }

 private:
  DeviceKernel kernel_;
  ScatterArguments arguments_;
};

class BlockScatter final : public BoundKernel {
 public:
  static bool Suits(const op::KernelCall& call, const ScatterArguments& p) {
    // Up to this length, a warp that walks its lines uses all that it fetches.
    constexpr uint64_t kShortLine = 8;
    // A block takes a long line's stretches in turn, so it needs about a line to a multiprocessor.
    constexpr int64_t kEnoughLongLines = 128;
    const int axis = ArgumentsOf<ScatterCall>(call).axis;
    return CountNeighbours(call.inputs[0].shape, call.outputs[0].strides, axis) == 1 &&
           p.length.value > kShortLine && p.out_length.value <= kMostBlockDestinations &&
           (p.length.value <= kBlockUpdates || p.lines.count >= kEnoughLongLines);
  }

  BlockScatter(std::string_view element, const ScatterArguments& arguments)
      : kernel_(LoadKernel(kScatterInBlock, element)),
        arguments_(arguments),
        team_bits_(std::min(
            kBlockBits,
            BitsFor(DivideUp(static_cast<int64_t>(arguments.length.value), kHeldUpdates)))) {}

  void Run(const KernelArguments& launch) const override {
    const BlockScatterArguments p = {WithAddresses(arguments_, launch), team_bits_};
    kernel_.Launch(GridOfItems(arguments_.lines.count << team_bits_), &p, launch.stream);
  }

 private:
  DeviceKernel kernel_;
  ScatterArguments arguments_;
  int32_t team_bits_;
};

class SortedScatter final : public BoundKernel {
 public:
  SortedScatter(const op::KernelCall& call, const ScatterArguments& arguments)
      : keys_(LoadKernel(kKeys)),
        runs_(LoadKernel(kRuns, ElementNames(call))),
        arguments_(arguments),
        in_vectors_(InVectors(arguments, kScatterVectorBytes / op::SizeOf(call.outputs[0].dtype))),
        sort_(arguments.pairs.count, static_cast<int>(std::bit_width(arguments.skipped))) {}

  uint64_t workspace_size() const override { return sort_.workspace_size(); }
  int launch_count() const override { return 3; }

  void Run(const KernelArguments& launch) const override {
    const bool aligned = IsAligned(launch.addresses[1]) && IsAligned(launch.addresses[2]);
    ScatterArguments p = WithAddresses(aligned && in_vectors_ ? *in_vectors_ : arguments_, launch);
    p.pairs = sort_.Unsorted(launch);
    keys_.Launch(GridOfItems(p.pairs.count), &p, launch.stream);
    p.pairs = sort_.Run(p.pairs, launch);
    runs_.Launch(GridOfItems(p.pairs.count * p.columns.count), &p, launch.stream);
  }

 private:
  DeviceKernel keys_;
  DeviceKernel runs_;
  ScatterArguments arguments_;
  std::optional<ScatterArguments> in_vectors_;
  PairSort sort_;
};

class ScatterFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    const ScatterArguments in_order = InOrderArguments(call);
    if (BlockScatter::Suits(call, in_order)) {
      return std::make_unique<BlockScatter>(ElementNames(call), in_order);
    }
    if (in_order.lines.count < kManyLines && in_order.length.value > kLongestWalk &&
        op::NumElements(call.inputs[0].shape) <= PairSort::kMaxCount) {
      return std::make_unique<SortedScatter>(call, SortedArguments(call, in_order));
    }
    return std::make_unique<InOrderScatter>(ElementNames(call), in_order);
  }
};

const bool kScatterRegistered =
    RegisterKernelFamily(ScatterCall::kName, "cuda", std::make_unique<ScatterFamily>());

}  // namespace
}  // namespace opzero::cuda
