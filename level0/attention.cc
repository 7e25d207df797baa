#include "level0/attention.h"

#include <limits>

#include "aclnn_kernels/lowering.h"
#include "level0/attention_families.h"
#include "level0/family_op.h"

namespace l0op {
namespace {

constexpr op::DataTypeSet kAttentionTypes = op::kHalfTypes | op::DataTypeSet{DataType::kFloat32};

const op::Op kAttention("Attention", kAttentionTypes);
const FamilyOp<opzero::AttentionCall> kAttentionFamily(kAttentionTypes);

struct Lengths {
  int64_t batches;
  int64_t tokens;
  int64_t head_size;
};

Lengths LengthsOf(op::NamedTensor tensor, AttentionLayout layout, op::Named<int64_t> heads) {
  const bool packed = layout == AttentionLayout::kBSH;
  op::ExpectRank(tensor, packed ? 3 : 4, packed ? 3 : 4);
  const op::Shape& shape = tensor->shape();
  const int head_axis = layout == AttentionLayout::kBNSD ? 1 : 2;
  Require(packed ? shape[head_axis] % heads == 0 : shape[head_axis] == heads, tensor.name,
          " has shape ", shape, ", but ", heads.name, " is ", heads.value);
  const int64_t head_size = packed ? shape.back() / heads : shape.back();
  Require(head_size >= 1 && head_size <= kMaxHeadSize, tensor.name, " has head size ", head_size,
          ", but it must be 1 to ", kMaxHeadSize);
  return {shape[0], shape[head_axis == 1 ? 2 : 1], head_size};
}

}  // namespace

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
  const Lengths k = LengthsOf(key, options.layout, {options.kvHeads, "kvHeads"});
  const Lengths v = LengthsOf(value, options.layout, {options.kvHeads, "kvHeads"});
  Require((k.batches == q.batches || k.batches == 1) && k.head_size == q.head_size, key.name,
          " has shape ", key->shape(), ", whose batch or head size does not match ", query.name,
          " of shape ", query->shape());
  Require(v.batches == k.batches && v.tokens == k.tokens, value.name, " has shape ", value->shape(),
          ", whose batch or sequence length does not match ", key.name, " of shape ", key->shape());

  AttentionShapes shapes = {.out = query->shape(),
                            .lse = {q.batches, options.heads, q.tokens, 1},
                            .scores = {q.batches, options.heads, q.tokens, k.tokens}};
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

std::tuple<const aclTensor*, const aclTensor*> Attention(
    const aclTensor* query, const aclTensor* key, const aclTensor* value,
    const aclTensor* scoreBias, const aclTensor* mask, const AttentionOptions& options,
    aclOpExecutor* executor) {
  const op::Scalar scale(options.scale);
  const std::initializer_list<op::Argument> arguments = {
      {"query", query},
      {"key", key},
      {"value", value},
      {"scoreBias", scoreBias, kOptional},
      {"mask", mask, kOptional},
      {"layout", static_cast<int>(options.layout)},
      {"heads", options.heads},
      {"kvHeads", options.kvHeads},
      {"scale", scale},
      {"hasScoreBias", scoreBias != nullptr},
      {"hasMask", mask != nullptr}};
  const op::Results results =
      Record(kAttention, executor, arguments, [&](Recorder& recorder, Graph& graph) -> op::Results {
        const AttentionShapes shapes =
            AttentionRule({query, "query"}, {key, "key"}, {value, "value"},
                          {scoreBias, "scoreBias"}, {mask, "mask"}, options);
        if (query->num_elements() == 0 || key->num_elements() == 0) {
          const op::Scalar log_of_zero(-std::numeric_limits<float>::infinity());
          const Value lse = graph.Full(shapes.lse, log_of_zero.To(DataType::kFloat32));
          return {recorder.Result(graph.Zeros(shapes.out, query->dtype())),
                  options.wantLse ? recorder.Result(lse) : nullptr};
        }
        const opzero::AttentionCall call = {.layout = options.layout,
                                            .heads = options.heads,
                                            .kv_heads = options.kvHeads,
                                            .scale = options.scale,
                                            .has_bias = scoreBias != nullptr,
                                            .has_mask = mask != nullptr};
        return kAttentionFamily.Record(
            executor,
            {{"query", query},
             {"key", key},
             {"value", value},
             {"scoreBias", scoreBias, kOptional},
             {"mask", mask, kOptional}},
            call, [&] {
              return op::Results(executor->AllocTensor(shapes.out, query->dtype()),
                                 options.wantLse
                                     ? executor->AllocTensor(shapes.lse, DataType::kFloat32)
                                     : nullptr);
            });
      });
  return {results.tensors[0], options.wantLse ? results.tensors[1] : nullptr};
}

}  // namespace l0op
