// Attention for inference. Its versions differ only in which arguments they have.
#include <limits>

#include "operators/products/inference_call.h"

namespace op {
namespace {

Tensor OnlyMember(const List<Tensor>& list) {
  Require(list.size() == 1, list.name, " has ", list.size(), " tensors, but only one is supported");
  return list[0];
}

void Infer(const InferenceArguments& given, const Output& out, const Output& lse_out) {
  Require(!given.want_lse || lse_out != nullptr, "lseOut is null, but wantLse is set");
  const auto [result, lse] = InferenceCall(given).Run();
  Set(out, result);
  if (given.want_lse) Set(lse_out, lse);
}

}  // namespace

// Runs of parameters that the versions share.
#define OPZ_VISIBILITY                                                 \
  (OptionalInput, scoreBias, kSampleHeads), (OptionalInput, mask),     \
      (OptionalIntArray, queryLengths), (OptionalIntArray, kvLengths), \
      (OptionalInput, dequantScale1), (OptionalInput, quantScale1),    \
      (OptionalInput, dequantScale2), (OptionalInput, quantScale2), (OptionalInput, quantOffset2)
#define OPZ_INFER_TENSORS                                                                    \
  (Input, query, kSampleHeads), (InputList, keys, kSampleHeads),                             \
      (InputList, values, kSampleHeads), OPZ_VISIBILITY, (OptionalInput, kvScale),           \
      (OptionalInput, kvOffset), (OptionalInput, blockTable), (OptionalInput, queryPadding), \
      (OptionalInput, kvPadding), (OptionalInput, keyScale), (OptionalInput, keyOffset),     \
      (OptionalInput, valueScale), (OptionalInput, valueOffset), (OptionalInput, keyPrefix), \
      (OptionalInput, valuePrefix), (OptionalIntArray, prefixLengths)
#define OPZ_INFER_ROPE \
  (OptionalInput, queryRope), (OptionalInput, keyRope), (OptionalInput, keyRopeScale)
#define OPZ_INFER_SCORES                                                    \
  (Int, heads), (Double, scale), (Int, tokensBefore, Default("65535")),     \
      (Int, tokensAfter, Default("65535")), (Text, layout, Sample("BNSD")), \
      (Int, kvHeads, Default("0")), (Int, sparseMode, Default("0")),        \
      (Int, precisionMode, Default("0"))
#define OPZ_INFER_SETTINGS                                                            \
  OPZ_INFER_SCORES, (Int, blockSize, Default("0")), (Int, kvQuantMode, Default("0")), \
      (Bool, wantLse), (Int, keyQuantMode, Default("0")), (Int, valueQuantMode, Default("0"))
#define OPZ_INFER_RESULTS (Output, out, kSameType), (OptionalOutput, lseOut, kSameType)

#define OPZ_INFER_ARGUMENTS(...)                                                       \
  query, __VA_ARGS__, scoreBias, mask, queryLengths, kvLengths, heads, kvHeads, scale, \
      tokensBefore, tokensAfter, layout.value, sparseMode, precisionMode
#define OPZ_INFER(sink, may_round)                                                                 \
  RefuseUnlessNull({dequantScale1, quantScale1, dequantScale2, quantScale2, quantOffset2, kvScale, \
                    kvOffset, queryPadding, kvPadding, keyScale, keyOffset, valueScale,            \
                    valueOffset, keyPrefix, valuePrefix});                                         \
  RefuseUnlessAbsent({}, {prefixLengths}, {kvQuantMode, keyQuantMode, valueQuantMode});            \
  Infer({OPZ_INFER_ARGUMENTS(OnlyMember(keys), OnlyMember(values)), blockTable, sink, blockSize,   \
         wantLse, may_round},                                                                      \
        out, lseOut)

OPZ_STATELESS_OPERATOR((aclnnFusedInferAttentionScoreV2, Python("attention")),
                       "aclnn_fused_infer_attention_score_v2.h",
                       "softmax(scale * Q K^T + scoreBias) V with grouped KV heads, lengths, "
                       "windows and pages. A true "
                       "mask hides a key. Left padding, prefixes and quantisation are refused",
                       OPZ_INFER_TENSORS, OPZ_INFER_SETTINGS, OPZ_INFER_RESULTS) {
  OPZ_INFER(std::nullopt, precisionMode != 0);
}

OPZ_STATELESS_OPERATOR(
    (aclnnFusedInferAttentionScoreV3, Python("attention_v3")),
    "aclnn_fused_infer_attention_score_v3.h",
    "FusedInferAttentionScoreV2, which may round its weights in any precisionMode",
    OPZ_INFER_TENSORS, OPZ_INFER_ROPE, OPZ_INFER_SETTINGS, OPZ_INFER_RESULTS) {
  RefuseUnlessAbsent({queryRope, keyRope, keyRopeScale});
  OPZ_INFER(std::nullopt, true);
}

OPZ_STATELESS_OPERATOR((aclnnFusedInferAttentionScoreV4, Python("attention_v4")),
                       "aclnn_fused_infer_attention_score_v4.h",
                       "FusedInferAttentionScoreV3 with sinks", OPZ_INFER_TENSORS, OPZ_INFER_ROPE,
                       (OptionalInput, queryScale), (OptionalInput, sink), OPZ_INFER_SETTINGS,
                       (Int, queryQuantMode, Default("0")), OPZ_INFER_RESULTS) {
  RefuseUnlessAbsent({queryRope, keyRope, keyRopeScale, queryScale}, {}, {queryQuantMode});
  OPZ_INFER(sink, true);
}

OPZ_STATELESS_OPERATOR((aclnnFusedInferAttentionScoreV5, Python("attention_v5")),
                       "aclnn_fused_infer_attention_score_v5.h",
                       "FusedInferAttentionScoreV4. Its further options are refused",
                       OPZ_INFER_TENSORS, OPZ_INFER_ROPE, (OptionalInput, queryScale),
                       (OptionalInput, sink), (OptionalInput, queryStarts),
                       (OptionalInput, kvStarts), OPZ_INFER_SETTINGS,
                       (Int, queryQuantMode, Default("0")), (Int, biasMode, Default("0")),
                       OPZ_INFER_RESULTS) {
  RefuseUnlessAbsent({queryRope, keyRope, keyRopeScale, queryScale, queryStarts, kvStarts}, {},
                     {queryQuantMode, biasMode});
  OPZ_INFER(sink, true);
}

OPZ_STATELESS_OPERATOR(
    (aclnnPromptFlashAttentionV3, Python("prompt_attention")), "aclnn_prompt_flash_attention_v3.h",
    "FusedInferAttentionScoreV3 without pages, and with no rule of its own for a lone query",
    (Input, query, kSampleHeads), (Input, key, kSampleHeads), (Input, value, kSampleHeads),
    OPZ_VISIBILITY, OPZ_INFER_SCORES, (Output, out, kSameType)) {
  RefuseUnlessNull({dequantScale1, quantScale1, dequantScale2, quantScale2, quantOffset2});
  InferenceArguments given = {OPZ_INFER_ARGUMENTS(key, value)};
  given.decodes = false;
  Set(out, InferenceCall(given).Run()[0]);
}

OPZ_STATELESS_OPERATOR(
    aclnnAttentionUpdate, "aclnn_attention_update.h",
    "Attention over all the keys, from the results [rows, head size] and logarithms [rows] of "
    "attention over parts of them. With updateType 1, also its logarithms",
    (InputList, lses, DataTypeSet{DataType::kFloat32}, Sample("[4]")),
    (InputList, results, kAttentionTypes, Sample("[4,4]")),
    (Int, updateType, Default("0"), Sample("1")), (Output, out, kSameType),
    (OptionalOutput, lseOut, kSameType)) {
  ExpectWithin(updateType, 0, 1);
  Require(updateType == 0 || lseOut != nullptr, "lseOut is null, but updateType is 1");
  Require(lses.size() == results.size() && lses.size() > 0, "lses has ", lses.size(),
          " tensors and results has ", results.size(), ", but they must have as many, and some");
  ExpectRank(results[0], 2, 2);
  const Shape& shape = results[0].shape();
  Tensor largest = Full(out, {shape[0]}, std::numeric_limits<float>::lowest(), DataType::kFloat32);
  for (size_t part = 0; part < lses.size(); ++part) {
    ExpectShape(lses[part], {shape[0]});
    ExpectInput(results[part], shape, results[0].dtype());
    largest = Maximum(largest, lses[part]);
  }
  Tensor total = Full(out, {shape[0]}, 0, DataType::kFloat32);
  Tensor sum = Full(out, shape, 0, DataType::kFloat32);
  for (size_t part = 0; part < lses.size(); ++part) {
    const Tensor weight = Exp(lses[part] - largest);
    total = total + weight;
    const Tensor column = Unsqueeze(weight, 1);
    sum = sum + Where(Eq(column, 0), 0, column * results[part]);
  }
  const Tensor lse = largest + Log(total);
  // A row that sees a key has a total of at least 1.
  Set(out, sum / Unsqueeze(Maximum(total, 1), 1), results[0].dtype());
  if (updateType == 1) Set(lseOut, lse);
}

}  // namespace op
