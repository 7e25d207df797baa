#include "backends/cuda/attention/escort.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "backends/cuda/fused/schedule.h"

namespace opzero::cuda::attention {
namespace {

static_assert(kStatisticLanes == l0op::kStatisticCopies && kMostTransfers == kValueGrad + 1);
static_assert(kFirstQuery == 0 && kQueryCount == 1 && kFirstKey == 2 && kKeyCount == 3);

constexpr Header kEscortHeaders[] = {
#include "backends/cuda/attention/headers.inc"
};

constexpr int64_t kWarpLanes = 32;
// Several times what a device holds at once. Each goes round its task as often as needed.
constexpr int64_t kMostBlocks = 4096;

ScoreFormat ScoreFormatOf(Element element) {
  if (element == Element::kHalf) return ScoreFormat::kHalf;
  return element == Element::kBrain ? ScoreFormat::kBrain : ScoreFormat::kSingle;
}

RowSpace RowSpaceOf(const Axes& shape, int64_t parts) {
  return {shape[0] * shape[1] * shape[2] * parts, MakeDivisor(shape[1], 64),
          MakeDivisor(shape[2], 64), MakeDivisor(parts, 64)};
}

}  // namespace

KernelSource EscortSource() {
  return {.entry = "EscortKernel",
          .text = absl::Substitute(R"(#include "opzero/escort.cuh"

extern "C" __global__ void __launch_bounds__($0, 4) EscortKernel(const __grid_constant__ EscortArguments p) {
  Escort(p);
}
)",
                                   kBlockThreads),
          .headers = kEscortHeaders};
}

void Escort::Round::Add(Task task, int64_t items) {
  tasks.push_back(task);
  most_items = std::max(most_items, items);
}

Escort::Escort(const AttentionProblem& problem, const LibraryForm& form)
    : problem_(problem), form_(form) {
  const AttentionGraph& graph = form.whole;
  const bool is_half = problem.query.dtype == op::DataType::kFloat16;
  sizes_ = {.exponent_bits = static_cast<uint16_t>(is_half ? 0x7C00 : 0x7F80),
            .batches = problem.batches,
            .queries = problem.queries,
            .keys = problem.keys,
            .library_batches = graph.tensors[kQuery].shape[0],
            .before = problem.window.before,
            .after = problem.window.after,
            .from_end = problem.window.fromEnd,
            .ragged = problem.ragged,
            .needs_keys_for_queries = graph.diagonal == Diagonal::kFromEnd,
            .page_size = problem.page_size,
            .page_count = problem.page_count,
            .bias_format = ScoreFormatOf(ElementOf(problem.bias.dtype)),
            .library_bias_format = ScoreFormatOf(graph.tensors[kBias].element),
            .value_vectors = static_cast<int32_t>(problem.value_size / kHeadVector)};
  if (form.may_doubt) before_.Add({Errand::kWriteLengths}, sizes_.library_batches);
  if (graph.has(kPages)) {
    const int64_t width = graph.tensors[kPages].shape[2];
    sizes_.table_width = MakeDivisor(width, 64);
    before_.Add({Errand::kWritePages}, problem.batches * width);
    after_.Add({Errand::kCheckPages}, problem.batches * width);
  }
  if (graph.has(kBias)) {
    const GraphTensor& bias = graph.tensors[kBias];
    sizes_.bias_space = RowSpaceOf(bias.shape, DivideUp(bias.shape[3], kHeadVector));
    if (form.is_staged(kBias)) before_.Add({Errand::kWriteBias}, sizes_.bias_space.items);
  }
  if (graph.is_backward()) AddBackwardTasks();
  if (graph.has(kMaxima)) {
    Axes rows = graph.tensors[kMaxima].shape;
    rows[2] = problem.queries;
    sizes_.row_space = RowSpaceOf(rows, form.may_doubt ? kWarpLanes : kStatisticLanes);
    after_.Add({Errand::kFinishRows}, sizes_.row_space.items);
  }
  if (launch_count() > 0) kernel_ = DeviceKernel::Load(EscortSource());
}

void Escort::AddBackwardTasks() {
  sizes_.row_space = RowSpaceOf(form_.whole.tensors[kLse].shape, 1);
  before_.Add({Errand::kWriteLogarithms}, sizes_.row_space.items);
  for (uint8_t port = kQuery; port <= kValueGrad; ++port) {
    const Axes& shape = form_.whole.tensors[port].shape;
    Transfer& transfer = sizes_.transfers[port];
    transfer.space = RowSpaceOf(shape, shape[3] / kHeadVector);
    transfer.of_keys = IsOfKeys(static_cast<Port>(port));
    if (port < kQueryGrad && form_.is_staged(kQuery)) {
      before_.Add({Errand::kPad, port}, transfer.space.items);
    }
    if (port >= kQueryGrad && form_.may_doubt) {
      after_.Add({Errand::kUnpad, port}, transfer.space.items);
    }
  }
}

EscortArguments Escort::ArgumentsFor(const op::KernelLaunch& launch,
                                     const PortAddresses& ports) const {
  const auto given = [&](const AttentionOperand& operand) -> HeadView {
    return {operand.present() ? launch.addresses[operand.slot] : nullptr, operand.batch,
            operand.head, operand.token, operand.element};
  };
  const auto library = [&](Port port) -> HeadView {
    const auto& [element, shape, strides] = form_.whole.tensors[port];
    return {ports[port], shape[0] > 1 ? strides[0] : 0, shape[1] > 1 ? strides[1] : 0, strides[2],
            1};
  };
  EscortArguments p = sizes_;
  p.doubt = form_.may_doubt ? static_cast<uint32_t*>(launch.workspace) : nullptr;
  p.spans = static_cast<const int32_t*>(given(problem_.spans).address);
  p.query_counts = static_cast<int32_t*>(ports[kQueryCounts]);
  p.key_counts = static_cast<int32_t*>(ports[kKeyCounts]);
  for (int table = 0; table < kOffsetTables; ++table) {
    p.offsets[table] = static_cast<int32_t*>(ports[kQueryOffsets + table]);
    p.token_strides[table] = form_.whole.tensors[table].strides[2];
  }
  p.pages = given(problem_.pages);
  p.library_pages = static_cast<int32_t*>(ports[kPages]);
  p.bias = given(problem_.bias);
  p.mask = given(problem_.mask);
  p.library_bias = library(kBias);
  p.out = given(problem_.out);
  p.lse = given(problem_.lse);
  p.maxima = given(problem_.maxima);
  p.totals = given(problem_.totals);
  p.library_lse = library(kLse);
  p.library_maxima = library(kMaxima);
  p.library_totals = library(kTotals);
  for (int port = 0; port < kMostTransfers; ++port) {
    p.transfers[port].given = given(OperandAt(problem_, static_cast<Port>(port)));
    p.transfers[port].library = library(static_cast<Port>(port));
  }
  return p;
}

void Escort::Launch(const Round& round, EscortArguments& p, void* stream) const {
  if (round.tasks.empty() || !kernel_) return;
  std::ranges::copy(round.tasks, p.tasks);
  const int64_t blocks = std::min(DivideUp(round.most_items, kBlockThreads), kMostBlocks);
  kernel_->Launch(
      {static_cast<uint32_t>(blocks), static_cast<uint32_t>(round.tasks.size()), kBlockThreads}, &p,
      stream);
}

}  // namespace opzero::cuda::attention
