#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/products.h"
#include "backends/cuda/fused/schedule.h"
#include "level0/attention_families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

static_assert(kLargestHead == l0op::kMaxHeadSize);

constexpr KernelFunction kAttendFew = {"attention_few.cuh", "AttendFew", "AttentionArguments"};
constexpr KernelFunction kAttendMany = {"attention_many.cuh", "AttendMany", "AttentionArguments"};

// How many tiles of values a block of AttendMany keeps sums for. More cost registers; with too few,
// each slice of a wide value works the scores out again.
int ValueTiles(const AttentionProblem& call) { return call.value_size <= 2 * kProductSide ? 2 : 4; }

DeviceKernel KernelFor(const AttentionProblem& call) {
  const std::string_view type = ArithmeticName(call.query.dtype);
  if (call.rows() <= kFewQueryRows) return LoadKernel(kAttendFew, type);
  return LoadKernel(kAttendMany, absl::StrCat(type, ", ", ValueTiles(call)));
}

class Attention final : public BoundKernel {
 public:
  explicit Attention(const AttentionProblem& call) : call_(call), kernel_(KernelFor(call)) {
    constexpr int64_t kBusyBlocks = 256;
    const int64_t heads = call.batches * call.kv_heads;
    const int64_t row_tiles = DivideUp(call.rows(), kProductSide);
    const int64_t slices =
        call.rows() <= kFewQueryRows
            ? 1
            : DivideUp(call.value_size, int64_t{ValueTiles(call)} * kProductSide);
    grid_ = GridOfBlocks(heads * row_tiles * slices);
    grid_.blocks_y = static_cast<uint32_t>(
        std::min(DivideUp(kBusyBlocks, grid_.blocks_x), DivideUp(call.keys, kBlockThreads)));
    arguments_ = {.bias_format = FloatFormatOf(call.bias.dtype),
                  .kv_heads = MakeDivisor(call.kv_heads, 64),
                  .group = MakeDivisor(call.group, 64),
                  .rows = MakeDivisor(call.rows(), 64),
                  .all_rows = heads * call.rows(),
                  .keys = call.keys,
                  .key_size = static_cast<int32_t>(call.key_size),
                  .value_size = static_cast<int32_t>(call.value_size),
                  .scale = call.scale,
                  .row_tiles = MakeDivisor(row_tiles, 64),
                  .value_slices = MakeDivisor(slices, 64),
                  .parts = static_cast<int32_t>(grid_.blocks_y)};
  }

  uint64_t workspace_size() const override {
    const AttentionArguments& p = arguments_;
    return p.parts == 1 ? 0 : p.all_rows * p.parts * (kPartialSums + p.value_size) * sizeof(float);
  }
  int launch_count() const override { return arguments_.parts == 1 ? 1 : 2; }

  void Run(const KernelArguments& launch) const override {
    const auto tensor = [&](const AttentionOperand& operand) {
      return HeadTensor{AddressIfPresent(operand, launch), operand.batch, operand.head,
                        operand.token, operand.element};
    };
    AttentionArguments p = arguments_;
    p.query = tensor(call_.query);
    p.key = tensor(call_.key);
    p.value = tensor(call_.value);
    p.bias = tensor(call_.bias);
    p.mask = tensor(call_.mask);
    p.out = tensor(call_.out);
    p.lse = tensor(call_.lse);
    p.partials = static_cast<float*>(launch.workspace);
    kernel_.Launch(grid_, &p, launch.stream);
    if (p.parts == 1) return;
    p.merges = true;
    kernel_.Launch(GridOfBlocks(DivideUp(p.all_rows, kFewQueryRows)), &p, launch.stream);
  }

 private:
  AttentionProblem call_;
  DeviceKernel kernel_;
  Grid grid_;
  AttentionArguments arguments_ = {};
};

class AttentionFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<Attention>(AttentionProblem::Of(call));
  }
};

const bool kAttentionRegistered =
    RegisterKernelFamily(AttentionCall::kName, "cuda", std::make_unique<AttentionFamily>());

}  // namespace
}  // namespace opzero::cuda
