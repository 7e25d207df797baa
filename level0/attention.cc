#include "level0/attention.h"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/lowering.h"
#include "level0/attention_families.h"
#include "level0/family_op.h"
#include "level0/reduce_sum_op.h"

namespace l0op {
namespace {

const op::Op kAttention("Attention", kAttentionTypes);
const FamilyOp<opzero::AttentionCall> kAttentionFamily(kAttentionTypes);
const op::Op kTrainingAttention("TrainingAttention", kAttentionTypes);
const FamilyOp<opzero::TrainingAttentionCall> kTrainingAttentionFamily(kAttentionTypes);
const op::Op kAttentionGrad("AttentionGrad", kAttentionTypes);
const FamilyOp<opzero::AttentionGradCall> kAttentionGradFamily(kAttentionTypes);

struct Lengths {
  int64_t batches;
  int64_t tokens;
  int64_t head_size;
};

Lengths LengthsOf(op::NamedTensor tensor, AttentionLayout layout, op::Named<int64_t> heads) {
  const opzero::AttentionAxes axes = opzero::AxesOf(layout);
  const bool packed = axes.packed;
  op::ExpectRank(tensor, axes.rank(), axes.rank());
  const op::Shape& shape = tensor->shape();
  Require(packed ? shape[axes.head] % heads == 0 : shape[axes.head] == heads, tensor.name,
          " has shape ", shape, ", but ", heads.name, " is ", heads.value);
  const int64_t head_size = packed ? shape.back() / heads : shape.back();
  Require(head_size >= 1 && head_size <= kMaxHeadSize, tensor.name, " has head size ", head_size,
          ", but it must be 1 to ", kMaxHeadSize);
  return {axes.batch < 0 ? 1 : shape[axes.batch], shape[axes.token], head_size};
}

bool HasSpans(const AttentionOptions& options) {
  return !options.queryLengths.empty() || !options.kvLengths.empty() ||
         options.blockTable != nullptr;
}

// Checks the lengths that were given for an axis of `tokens`, and returns the most that a batch may
// have. If `ragged`, the batches share that axis.
int64_t MostTokens(op::Named<std::span<const int64_t>> lengths, int64_t batches, int64_t tokens,
                   bool ragged) {
  Require(tokens <= std::numeric_limits<int32_t>::max(), "there are ", tokens,
          " tokens, but with lengths or pages there must be under 2^31");
  if (lengths.value.empty() && !ragged) return tokens;
  Require(std::ssize(lengths.value) == batches, lengths.name, " has ", lengths.value.size(),
          " entries, but there are ", batches, " batches");
  int64_t longest = 0;
  int64_t total = 0;
  for (const int64_t length : lengths.value) {
    Require(length >= 0 && length <= tokens, lengths.name, " gives a batch ", length,
            " tokens, but there are ", tokens);
    longest = std::max(longest, length);
    total += length;
  }
  Require(!ragged || total == tokens, lengths.name, " gives ", total,
          " tokens in all, but there are ", tokens);
  return ragged ? longest : tokens;
}

// A host constant, so that a growing sequence plans and binds nothing. Null if there are none.
const aclTensor* SpansOf(const AttentionOptions& options, const AttentionShapes& shapes,
                         aclOpExecutor* executor) {
  if (!HasSpans(options)) return nullptr;
  const int64_t batches = shapes.scores[0];
  std::vector<int32_t> spans(opzero::kSpanRows * batches);
  const auto fill = [&](opzero::SpanRow firsts, opzero::SpanRow counts,
                        std::span<const int64_t> lengths, int64_t most, bool ragged) {
    int32_t first = 0;
    for (int64_t batch = 0; batch < batches; ++batch) {
      const auto count = static_cast<int32_t>(lengths.empty() ? most : lengths[batch]);
      spans[firsts * batches + batch] = first;
      spans[counts * batches + batch] = count;
      if (ragged) first += count;
    }
  };
  const bool ragged = options.layout == AttentionLayout::kTND;
  fill(opzero::kFirstQuery, opzero::kQueryCount, options.queryLengths, shapes.scores[2], ragged);
  fill(opzero::kFirstKey, opzero::kKeyCount, options.kvLengths, shapes.scores[3],
       ragged && options.blockTable == nullptr);
  return executor->MakeConstant(spans.data(), {opzero::kSpanRows, batches}, DataType::kInt32);
}

opzero::AttentionCall AttentionCallOf(const AttentionOptions& options,
                                      const AttentionShapes& shapes, const aclTensor* bias,
                                      const aclTensor* mask) {
  return {.layout = options.layout,
          .heads = options.heads,
          .kv_heads = options.kvHeads,
          .scale = options.scale,
          .has_bias = bias != nullptr,
          .has_mask = mask != nullptr,
          .window = ClampedWindow(options, shapes),
          .may_round = options.mayRound,
          .has_spans = HasSpans(options),
          .has_pages = options.blockTable != nullptr,
          .most_queries = shapes.scores[2],
          .most_keys = shapes.scores[3]};
}

using Arguments = absl::InlinedVector<op::Argument, 32>;

// What every op here takes after its other arguments.
void AddVisibility(Arguments& arguments, const AttentionOptions& options, aclOpExecutor* executor) {
  arguments.emplace_back("before", options.window.before);
  arguments.emplace_back("after", options.window.after);
  arguments.emplace_back("fromEnd", options.window.fromEnd);
  arguments.emplace_back("mayRound", options.mayRound);
  arguments.emplace_back("queryLengths", executor->AllocIntArray(options.queryLengths));
  arguments.emplace_back("kvLengths", executor->AllocIntArray(options.kvLengths));
}

// What the two passes have in common.
struct TrainingPass {
  TrainingPass(const aclTensor* query, const aclTensor* key, const aclTensor* value,
               const aclTensor* mask, const TrainingAttentionOptions& options,
               aclOpExecutor* executor)
      : shapes(AttentionRule({query, "query"}, {key, "key"}, {value, "value"},
                             {nullptr, "scoreBias"}, {mask, "mask"}, options.attention)),
        is_empty(op::NumElements(shapes.scores) == 0) {
    const AttentionDropout& dropout = options.dropout;
    Require(dropout.keep > 0 && dropout.keep <= 1, "keep is ", dropout.keep, ", not in (0, 1]");
    const AttentionOptions& attention = options.attention;
    Require(attention.blockTable == nullptr &&
                (!HasSpans(attention) || attention.layout == AttentionLayout::kTND),
            "training takes no pages, and lengths only in layout TND");
    if (is_empty) return;
    call = {AttentionCallOf(attention, shapes, nullptr, mask), dropout.keep};
    spans = SpansOf(attention, shapes, executor);
    if (dropout.keep == 1) return;
    // A host constant, so that new values of it plan and bind nothing.
    const std::array words = {dropout.seed, dropout.offset};
    draw = executor->MakeConstant(words);
  }

  AttentionShapes shapes;
  bool is_empty;
  opzero::TrainingAttentionCall call = {};
  const aclTensor* spans = nullptr;
  const aclTensor* draw = nullptr;
};

// Records `op`, whose arguments are these tensors and then the options.
ThreeTensors RecordPass(const op::Op& op, aclOpExecutor* executor,
                        std::initializer_list<op::Argument> tensors,
                        const TrainingAttentionOptions& options, const auto& lower) {
  const op::Scalar scale(options.attention.scale);
  const op::Scalar keep(options.dropout.keep);
  Arguments arguments(tensors);
  const std::initializer_list<op::Argument> settings = {
      {"layout", static_cast<int>(options.attention.layout)},
      {"heads", options.attention.heads},
      {"kvHeads", options.attention.kvHeads},
      {"scale", scale},
      {"keep", keep},
      {"seed", options.dropout.seed},
      {"offset", options.dropout.offset}};
  for (const op::Argument& setting : settings) arguments.push_back(setting);
  AddVisibility(arguments, options.attention, executor);
  const auto results = op.Record(executor, std::span<const op::Argument>(arguments), [&] {
                           return lower(Recorder::Of(executor));
                         }).tensors;
  return {results[0], results[1], results[2]};
}

}  // namespace

AttentionWindow ClampedWindow(const AttentionOptions& options, const AttentionShapes& shapes) {
  const int64_t queries = shapes.scores[2];
  const int64_t keys = shapes.scores[3];
  const auto [before, after, from_end] = options.window;
  if (!from_end) return {std::clamp(before, -keys, queries), std::clamp(after, -queries, keys)};
  const int64_t shift = HasSpans(options) ? 0 : keys - queries;
  return {std::clamp(before, -queries, keys) - shift, std::clamp(after, -keys, queries) + shift,
          HasSpans(options)};
}

AttentionShapes AttentionRule(op::NamedTensor query, op::NamedTensor key, op::NamedTensor value,
                              op::NamedTensor scoreBias, op::NamedTensor mask,
                              const AttentionOptions& options) {
  op::ExpectType(query, kAttentionTypes);
  op::ExpectType(key, {query->dtype()});
  op::ExpectType(value, {query->dtype()});
  Require(options.heads >= 1, "heads is ", options.heads, ", but must be positive");
  Require(options.kvHeads >= 1 && options.heads % options.kvHeads == 0, "kvHeads is ",
          options.kvHeads, ", but must divide heads, which is ", options.heads);
  const Lengths q = LengthsOf(query, options.layout, {options.heads, "heads"});
  const op::NamedTensor table = {options.blockTable, "blockTable"};
  const bool paged = table != nullptr;
  const AttentionLayout kv_layout = paged ? opzero::LayoutOfPages(key->rank()) : options.layout;
  const Lengths k = LengthsOf(key, kv_layout, {options.kvHeads, "kvHeads"});
  const Lengths v = LengthsOf(value, kv_layout, {options.kvHeads, "kvHeads"});
  Require((paged || k.batches == q.batches || k.batches == 1) && k.head_size == q.head_size,
          key.name, " has shape ", key->shape(), ", whose batch or head size does not match ",
          query.name, " of shape ", query->shape());
  Require(v.batches == k.batches && v.tokens == k.tokens, value.name, " has shape ", value->shape(),
          ", whose batch or sequence length does not match ", key.name, " of shape ", key->shape());

  AttentionShapes shapes = {.out = query->shape(),
                            .lse = {q.batches, options.heads, q.tokens, 1},
                            .scores = {q.batches, options.heads, q.tokens, k.tokens}};
  const bool ragged = options.layout == AttentionLayout::kTND;
  if (ragged) {
    shapes.lse = {q.tokens, options.heads, 1};
    shapes.scores[0] = std::ssize(options.queryLengths);
  }
  const int64_t batches = shapes.scores[0];
  if (paged) {
    op::ExpectType(table, {DataType::kInt32});
    op::ExpectRank(table, 2, 2);
    Require(table->shape()[0] >= batches, table.name, " has shape ", table->shape(),
            ", but there are ", batches, " batches");
    shapes.scores[3] = op::NumElements({table->shape()[1], k.tokens});
    Require(k.batches > 0 || shapes.scores[3] == 0, key.name, " has no pages for ", table.name,
            " to name");
  }
  if (ragged || HasSpans(options)) {
    shapes.scores[2] =
        MostTokens({options.queryLengths, "queryLengths"}, batches, q.tokens, ragged);
    shapes.scores[3] =
        MostTokens({options.kvLengths, "kvLengths"}, batches, shapes.scores[3], ragged && !paged);
  }
  shapes.out.back() = op::NumElements({shapes.out.back() / q.head_size, v.head_size});
  if (scoreBias != nullptr) {
    op::ExpectType(scoreBias, kAttentionTypes);
    op::ExpectBroadcastsTo(scoreBias, shapes.scores);
  }
  if (mask != nullptr) {
    op::ExpectType(mask, op::kMaskTypes | op::DataTypeSet{DataType::kInt8});
    Require(mask->rank() != 3 || mask->shape()[0] == 1, mask.name, " has shape ", mask->shape(),
            ", whose first axis could be the batch or the heads; give it rank 4");
    op::ExpectBroadcastsTo(mask, shapes.scores);
  }
  return shapes;
}

void AttentionGradRule(const AttentionShapes& shapes, DataType dtype, op::NamedTensor gradOut,
                       op::NamedTensor out, op::NamedTensor maxima, op::NamedTensor totals) {
  for (const auto& like_out : {gradOut, out}) op::ExpectInput(like_out, shapes.out, dtype);
  for (const auto& statistic : {maxima, totals}) {
    op::ExpectInput(statistic, shapes.statistics(), DataType::kFloat32);
  }
}

std::tuple<const aclTensor*, const aclTensor*> Attention(
    const aclTensor* query, const aclTensor* key, const aclTensor* value,
    const aclTensor* scoreBias, const aclTensor* mask, const AttentionOptions& options,
    aclOpExecutor* executor) {
  const op::Scalar scale(options.scale);
  Arguments arguments = {{"query", query},
                         {"key", key},
                         {"value", value},
                         {"scoreBias", scoreBias, kOptional},
                         {"mask", mask, kOptional},
                         {"layout", static_cast<int>(options.layout)},
                         {"heads", options.heads},
                         {"kvHeads", options.kvHeads},
                         {"scale", scale},
                         {"hasScoreBias", scoreBias != nullptr},
                         {"hasMask", mask != nullptr},
                         {"blockTable", options.blockTable, kOptional}};
  AddVisibility(arguments, options, executor);
  const op::Results results =
      kAttention.Record(executor, std::span<const op::Argument>(arguments), [&]() -> op::Results {
        Recorder& recorder = Recorder::Of(executor);
        const AttentionShapes shapes =
            AttentionRule({query, "query"}, {key, "key"}, {value, "value"},
                          {scoreBias, "scoreBias"}, {mask, "mask"}, options);
        if (std::ranges::count(shapes.scores, 0) > 0) {
          Graph& graph = recorder.graph();
          const op::Scalar log_of_zero(-std::numeric_limits<float>::infinity());
          const Value lse = graph.Full(shapes.lse, log_of_zero.To(DataType::kFloat32));
          return {recorder.Result(graph.Zeros(shapes.out, query->dtype())),
                  options.wantLse ? recorder.Result(lse) : nullptr};
        }
        opzero::AttentionCall call = AttentionCallOf(options, shapes, scoreBias, mask);
        if (call.has_pages) call.fault = recorder.FaultCodeFor("Attention: a page is out of range");
        return kAttentionFamily.Record(
            executor,
            {{"query", query},
             {"key", key},
             {"value", value},
             {"scoreBias", scoreBias, kOptional},
             {"mask", mask, kOptional},
             {"spans", SpansOf(options, shapes, executor), kOptional},
             {"blockTable", options.blockTable, kOptional}},
            call, [&] {
              return op::Results(executor->AllocTensor(shapes.out, query->dtype()),
                                 options.wantLse
                                     ? executor->AllocTensor(shapes.lse, DataType::kFloat32)
                                     : nullptr);
            });
      });
  return {results.tensors[0], options.wantLse ? results.tensors[1] : nullptr};
}

ThreeTensors TrainingAttention(const aclTensor* query, const aclTensor* key, const aclTensor* value,
                               const aclTensor* mask, const TrainingAttentionOptions& options,
                               aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder) -> op::Results {
    const TrainingPass pass(query, key, value, mask, options, executor);
    const op::Shape statistics = pass.shapes.statistics();
    if (pass.is_empty) {
      Graph& graph = recorder.graph();
      const op::Scalar lowest(std::numeric_limits<float>::lowest());
      return {recorder.Result(graph.Zeros(pass.shapes.out, query->dtype())),
              recorder.Result(graph.Full(statistics, lowest.To(DataType::kFloat32))),
              recorder.Result(graph.Zeros(statistics, DataType::kFloat32))};
    }
    return kTrainingAttentionFamily.Record(
        executor,
        {{"query", query},
         {"key", key},
         {"value", value},
         {"mask", mask, kOptional},
         {"spans", pass.spans, kOptional},
         {"draw", pass.draw, kOptional}},
        pass.call, [&] {
          return op::Results(executor->AllocTensor(pass.shapes.out, query->dtype()),
                             executor->AllocTensor(statistics, DataType::kFloat32),
                             executor->AllocTensor(statistics, DataType::kFloat32));
        });
  };
  return RecordPass(kTrainingAttention, executor,
                    {{"query", query}, {"key", key}, {"value", value}, {"mask", mask, kOptional}},
                    options, lower);
}

ThreeTensors AttentionGrad(const aclTensor* query, const aclTensor* key, const aclTensor* value,
                           const aclTensor* mask, const aclTensor* gradOut, const aclTensor* out,
                           const aclTensor* maxima, const aclTensor* totals,
                           const TrainingAttentionOptions& options, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder) -> op::Results {
    const TrainingPass pass(query, key, value, mask, options, executor);
    const DataType dtype = query->dtype();
    AttentionGradRule(pass.shapes, dtype, {gradOut, "gradOut"}, {out, "out"}, {maxima, "maxima"},
                      {totals, "totals"});
    if (pass.is_empty) {
      const auto zeros = [&](const aclTensor* like) {
        return recorder.Result(recorder.graph().Zeros(like->shape(), dtype));
      };
      return {zeros(query), zeros(key), zeros(value)};
    }
    // Keys that serve every batch get a gradient from each, in float32 until they are added up.
    const int64_t batch_axis = opzero::AxesOf(options.attention.layout).batch;
    const bool shared = batch_axis >= 0 && key->shape()[batch_axis] != pass.shapes.scores[0];
    const auto for_each_batch = [&](const aclTensor* like) {
      op::Shape shape = like->shape();
      if (shared) shape[batch_axis] = pass.shapes.scores[0];
      return executor->AllocTensor(shape, shared ? DataType::kFloat32 : dtype);
    };
    op::Results results = kAttentionGradFamily.Record(
        executor,
        {{"query", query},
         {"key", key},
         {"value", value},
         {"mask", mask, kOptional},
         {"spans", pass.spans, kOptional},
         {"draw", pass.draw, kOptional},
         {"out", out},
         {"maxima", maxima},
         {"totals", totals},
         {"gradOut", gradOut}},
        {pass.call}, [&] {
          return op::Results(executor->AllocTensor(query->shape(), dtype), for_each_batch(key),
                             for_each_batch(value));
        });
    if (!shared) return results;
    const aclIntArray* batches = executor->AllocIntArray(op::Dims{batch_axis});
    for (const aclTensor*& gradient : std::span(results.tensors).subspan(1, 2)) {
      gradient = Cast(ReduceSumOp(gradient, batches, true, executor), dtype, executor);
    }
    return results;
  };
  return RecordPass(kAttentionGrad, executor,
                    {{"query", query},
                     {"key", key},
                     {"value", value},
                     {"mask", mask, kOptional},
                     {"gradOut", gradOut},
                     {"out", out},
                     {"maxima", maxima},
                     {"totals", totals}},
                    options, lower);
}

}  // namespace l0op
