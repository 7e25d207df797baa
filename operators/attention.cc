#include "level0/attention.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "aclnn_kernels/assign.h"

namespace {

using l0op::AttentionLayout;
using op::Named;
using op::NamedTensor;

AttentionLayout LayoutArgument(std::string_view layout) {
  if (layout == "BNSD") return AttentionLayout::kBNSD;
  if (layout == "BSND") return AttentionLayout::kBSND;
  op::Require(layout == "BSH", "layout is \"", layout, "\", not BSND, BNSD or BSH");
  return AttentionLayout::kBSH;
}

NamedTensor OnlyMember(Named<const aclTensorList*> list) {
  op::Require(list->values.size() == 1, list.name, " has ", list->values.size(),
              " tensors, but only one is supported");
  return {list->values[0], list.name};
}

void RefuseOptions(std::initializer_list<NamedTensor> tensors,
                   std::initializer_list<Named<const aclIntArray*>> arrays,
                   std::initializer_list<Named<int64_t>> modes) {
  for (const NamedTensor& tensor : tensors) {
    op::Require(tensor == nullptr, tensor.name, " is not supported, and must be null");
  }
  for (const auto& array : arrays) {
    op::Require(array == nullptr || array->values.empty(), array.name,
                " is not supported, and must be null or empty");
  }
  for (const auto& mode : modes) {
    op::Require(mode == 0, mode.name, " is ", mode.value, ", but only 0 is supported");
  }
}

// Clients say "no limit" with 65535 or the largest int, however long the sequences are.
void ExpectNoWindow(Named<int64_t> tokens, const op::Shape& scores) {
  const int64_t farthest = std::max(scores[2], scores[3]) - 1;
  op::Require(tokens >= std::min<int64_t>(farthest, std::numeric_limits<int32_t>::max()) ||
                  tokens == std::numeric_limits<uint16_t>::max(),
              tokens.name, " is ", tokens.value,
              ", but a window that hides keys is not supported; use scoreBias or mask");
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnFusedInferAttentionScoreV2, "aclnn_fused_infer_attention_score_v2.h",
    "softmax(scale * Q K^T + scoreBias) V with grouped KV heads, in layout BSND, BNSD or BSH. A "
    "true mask hides a key. Lengths, paging, prefixes, windows and quantisation are refused",
    (Input, query), (InputList, keys), (InputList, values), (OptionalInput, scoreBias),
    (OptionalInput, mask), (OptionalIntArray, queryLengths), (OptionalIntArray, kvLengths),
    (OptionalInput, dequantScale1), (OptionalInput, quantScale1), (OptionalInput, dequantScale2),
    (OptionalInput, quantScale2), (OptionalInput, quantOffset2), (OptionalInput, kvScale),
    (OptionalInput, kvOffset), (OptionalInput, blockTable), (OptionalInput, queryPadding),
    (OptionalInput, kvPadding), (OptionalInput, keyScale), (OptionalInput, keyOffset),
    (OptionalInput, valueScale), (OptionalInput, valueOffset), (OptionalInput, keyPrefix),
    (OptionalInput, valuePrefix), (OptionalIntArray, prefixLengths), (Int, heads), (Double, scale),
    (Int, tokensBefore), (Int, tokensAfter), (Text, layout), (Int, kvHeads), (Int, sparseMode),
    (Int, precisionMode), (Int, blockSize), (Int, kvQuantMode), (Bool, wantLse),
    (Int, keyQuantMode), (Int, valueQuantMode), (Output, out), (OptionalOutput, lseOut)) {
  RefuseOptions({dequantScale1, quantScale1, dequantScale2, quantScale2, quantOffset2, kvScale,
                 kvOffset, blockTable, queryPadding, kvPadding, keyScale, keyOffset, valueScale,
                 valueOffset, keyPrefix, valuePrefix},
                {queryLengths, kvLengths, prefixLengths},
                {sparseMode, blockSize, kvQuantMode, keyQuantMode, valueQuantMode});
  // Each mode only permits less care than float32 throughout.
  op::Require(precisionMode >= 0 && precisionMode <= 3, "precisionMode is ", precisionMode.value,
              ", not 0 to 3");
  const NamedTensor key = OnlyMember(keys);
  const NamedTensor value = OnlyMember(values);
  const l0op::AttentionOptions options = {.layout = LayoutArgument(layout.value),
                                          .heads = heads,
                                          .kvHeads = kvHeads == 0 ? heads : kvHeads,
                                          .scale = scale,
                                          .wantLse = wantLse};
  const l0op::AttentionShapes shapes =
      l0op::AttentionRule(query, key, value, scoreBias, mask, options);
  ExpectNoWindow(tokensBefore, shapes.scores);
  ExpectNoWindow(tokensAfter, shapes.scores);
  op::ExpectOutput(out, shapes.out, query->dtype());
  if (wantLse) {
    op::Require(lseOut != nullptr, "lseOut is null, but wantLse is set");
    op::ExpectOutput(lseOut, shapes.lse, op::DataType::kFloat32);
  }
  const auto [result, lse] = l0op::Attention(query, key, value, scoreBias, mask, options, executor);
  l0op::Assign(result, out, executor);
  if (wantLse) l0op::Assign(lse, lseOut, executor);
}
