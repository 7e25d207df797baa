#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "backends/cuda/attention/library_attention.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/products.h"
#include "backends/cuda/fused/schedule.h"
#include "level0/attention_families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

static_assert(kLargestHead == l0op::kMaxHeadSize && kCopiesOfStatistic == l0op::kStatisticCopies);
static_assert(+kSpanFirstQuery == kFirstQuery && +kSpanQueries == kQueryCount &&
              +kSpanFirstKey == kFirstKey && +kSpanKeys == kKeyCount);

constexpr KernelFunction kAttendFew = {"attention_few.cuh", "AttendFew", "AttentionArguments", 2};
constexpr KernelFunction kAttendMany = {"attention_many.cuh", "AttendMany", "AttentionArguments"};
constexpr KernelFunction kAttendBackward = {"attention_grad.cuh", "AttendBackward",
                                            "AttentionGradArguments"};

// Only tiles have dropout.
bool TakesFewRows(const AttentionProblem& call) {
  return call.rows() <= kFewQueryRows && !call.drops();
}

// How many tiles of values a block of AttendMany keeps sums for. More cost registers; with too few,
// each slice of a wide value works the scores out again.
int ValueTiles(const AttentionProblem& call) { return call.value_size <= 2 * kProductSide ? 2 : 4; }

DeviceKernel KernelFor(const AttentionProblem& call) {
  const std::string_view type = ArithmeticName(call.query.dtype);
  if (TakesFewRows(call)) return LoadKernel(kAttendFew, type);
  return LoadKernel(
      kAttendMany, absl::StrCat(type, ", ", ValueTiles(call), call.drops() ? ", true" : ", false"));
}

AttentionArguments SizesOf(const AttentionProblem& call) {
  return {.bias_format = FloatFormatOf(call.bias.dtype),
          .kv_heads = MakeDivisor(call.kv_heads, 64),
          .group = MakeDivisor(call.group, 64),
          .rows = MakeDivisor(call.rows(), 64),
          .all_rows = call.batches * call.kv_heads * call.rows(),
          .keys = call.keys,
          .key_size = static_cast<int32_t>(call.key_size),
          .value_size = static_cast<int32_t>(call.value_size),
          .scale = call.scale,
          .before = call.window.before,
          .after = call.window.after,
          .from_end = call.window.fromEnd,
          .batches = call.batches,
          .queries = call.queries,
          .ragged = call.ragged,
          .page_size = MakeDivisor(call.pages.present() ? call.page_size : 1, 64),
          .page_count = call.page_count,
          .fault_code = call.fault,
          .highest_kept = call.highest_kept,
          .kept_factor = call.kept_factor,
          .row_tiles = MakeDivisor(DivideUp(call.rows(), kProductSide), 64)};
}

HeadTensor HeadTensorOf(const AttentionOperand& operand, const KernelArguments& launch) {
  return {AddressIfPresent(operand, launch), operand.batch, operand.head, operand.token,
          operand.element};
}

bool HasWholeRuns(const HeadTensor& tensor, op::DataType dtype, int64_t size) {
  const auto places = static_cast<uint64_t>(tensor.batch | tensor.head | tensor.token);
  return tensor.element == 1 && size % kProductRun == 0 &&
         (reinterpret_cast<uintptr_t>(tensor.address) | places * op::SizeOf(dtype)) % 16 == 0;
}

void SetTensors(AttentionArguments& p, const AttentionProblem& call,
                const KernelArguments& launch) {
  p.query = HeadTensorOf(call.query, launch);
  p.key = HeadTensorOf(call.key, launch);
  p.value = HeadTensorOf(call.value, launch);
  p.bias = HeadTensorOf(call.bias, launch);
  p.mask = HeadTensorOf(call.mask, launch);
  p.out = HeadTensorOf(call.out, launch);
  p.lse = HeadTensorOf(call.lse, launch);
  p.maxima = HeadTensorOf(call.maxima, launch);
  p.totals = HeadTensorOf(call.totals, launch);
  p.draw = HeadTensorOf(call.draw, launch);
  p.spans = static_cast<const int32_t*>(AddressIfPresent(call.spans, launch));
  p.pages = HeadTensorOf(call.pages, launch);
  p.fault = launch.fault;
  p.whole_runs = HasWholeRuns(p.key, call.key.dtype, call.key_size) &&
                 HasWholeRuns(p.value, call.value.dtype, call.value_size);
}

Grid GridOfRowWarps(const AttentionArguments& p) {
  return GridOfBlocks(DivideUp(p.all_rows, kFewQueryRows));
}

class Attention final : public attention::OwnAttention {
 public:
  explicit Attention(const AttentionProblem& call)
      : call_(call), kernel_(KernelFor(call)), arguments_(SizesOf(call)) {
    constexpr int64_t kBusyBlocks = 256;
    const int64_t heads = call.batches * call.kv_heads;
    const int64_t row_tiles = DivideUp(call.rows(), kProductSide);
    const int64_t slices =
        TakesFewRows(call) ? 1
                           : DivideUp(call.value_size, int64_t{ValueTiles(call)} * kProductSide);
    grid_ = GridOfBlocks(heads * row_tiles * slices);
    grid_.blocks_y = static_cast<uint32_t>(
        std::min(DivideUp(kBusyBlocks, grid_.blocks_x), DivideUp(call.keys, kBlockThreads)));
    arguments_.value_slices = MakeDivisor(slices, 64);
    arguments_.parts = static_cast<int32_t>(grid_.blocks_y);
  }

  uint64_t workspace_size() const override {
    const AttentionArguments& p = arguments_;
    return p.parts == 1 ? 0 : p.all_rows * p.parts * (kPartialSums + p.value_size) * sizeof(float);
  }
  int launch_count() const override { return arguments_.parts == 1 ? 1 : 2; }

  void RunIf(const uint32_t* needed, const KernelArguments& launch) const override {
    AttentionArguments p = arguments_;
    SetTensors(p, call_, launch);
    p.needed = needed;
    p.partials = static_cast<float*>(launch.workspace);
    kernel_.Launch(grid_, &p, launch.stream);
    if (p.parts == 1) return;
    p.merges = true;
    kernel_.Launch(GridOfRowWarps(p), &p, launch.stream);
  }

 private:
  AttentionProblem call_;
  DeviceKernel kernel_;
  Grid grid_;
  AttentionArguments arguments_;
};

class AttentionGrad final : public attention::OwnAttention {
 public:
  explicit AttentionGrad(const AttentionProblem& call)
      : call_(call), kernel_(LoadKernel(kAttendBackward, ArithmeticName(call.query.dtype))) {
    constexpr int64_t kSlice = int64_t{kGradientTiles} * kProductSide;
    const int64_t heads = call.batches * call.kv_heads;
    const int64_t key_tiles = DivideUp(call.keys, kProductSide);
    const int64_t key_slices = DivideUp(std::max(call.key_size, call.value_size), kSlice);
    const int64_t query_slices = DivideUp(call.key_size, kSlice);
    arguments_ = {.forward = SizesOf(call),
                  .query_format = FloatFormatOf(call.query_grad.dtype),
                  .key_format = FloatFormatOf(call.key_grad.dtype),
                  .key_blocks = heads * key_tiles * key_slices,
                  .key_tiles = MakeDivisor(key_tiles, 64),
                  .key_slices = MakeDivisor(key_slices, 64),
                  .query_slices = MakeDivisor(query_slices, 64)};
    const int64_t all_heads = call.kv_heads * call.group;
    arguments_.mean_slopes = {
        .batch = call.ragged ? 0 : call.queries * all_heads, .head = 1, .token = all_heads};
    row_grid_ = GridOfRowWarps(arguments_.forward);
    grid_ = GridOfBlocks(arguments_.key_blocks +
                         heads * DivideUp(call.rows(), kProductSide) * query_slices);
  }

  uint64_t workspace_size() const override {
    return call_.tokens * call_.kv_heads * call_.group * sizeof(float);
  }
  int launch_count() const override { return 2; }

  void RunIf(const uint32_t* needed, const KernelArguments& launch) const override {
    AttentionGradArguments p = arguments_;
    SetTensors(p.forward, call_, launch);
    p.forward.needed = needed;
    p.out_grad = HeadTensorOf(call_.out_grad, launch);
    p.query_grad = HeadTensorOf(call_.query_grad, launch);
    p.key_grad = HeadTensorOf(call_.key_grad, launch);
    p.value_grad = HeadTensorOf(call_.value_grad, launch);
    p.mean_slopes.address = launch.workspace;
    p.finds_means = true;
    kernel_.Launch(row_grid_, &p, launch.stream);
    p.finds_means = false;
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  AttentionProblem call_;
  DeviceKernel kernel_;
  Grid row_grid_;
  Grid grid_;
  AttentionGradArguments arguments_ = {};
};

template <typename Arguments, typename Kernel>
class AttentionFamily final : public KernelFamily {
 public:
  static bool Register() {
    return RegisterKernelFamily(Arguments::kName, "cuda", std::make_unique<AttentionFamily>());
  }

  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    const auto problem = AttentionProblem::Of(call, ArgumentsOf<Arguments>(call));
    return attention::PreferLibrary(call, problem, std::make_unique<Kernel>(problem));
  }
};

const bool kAttentionRegistered = AttentionFamily<AttentionCall, Attention>::Register() &&
                                  AttentionFamily<TrainingAttentionCall, Attention>::Register() &&
                                  AttentionFamily<AttentionGradCall, AttentionGrad>::Register();

}  // namespace
}  // namespace opzero::cuda
