#include "level0/attention.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "operators/common.h"

namespace op {
namespace {

using l0op::AttentionLayout;

AttentionLayout LayoutArgument(std::string_view layout) {
  if (layout == "BNSD") return AttentionLayout::kBNSD;
  if (layout == "BSND") return AttentionLayout::kBSND;
  Require(layout == "BSH", "layout is \"", layout, "\", not BSND, BNSD or BSH");
  return AttentionLayout::kBSH;
}

Tensor OnlyMember(const List<Tensor>& list) {
  Require(list.size() == 1, list.name, " has ", list.size(), " tensors, but only one is supported");
  return list[0];
}

void RefuseUnlessUnset(std::initializer_list<IntList> arrays,
                       std::initializer_list<Named<int64_t>> modes) {
  for (const auto& array : arrays) {
    Require(array == nullptr || array->values.empty(), array.name,
            " is not supported, and must be null or empty");
  }
  for (const auto& mode : modes) {
    Require(mode == 0, mode.name, " is ", mode.value, ", but only 0 is supported");
  }
}

// Clients say "no limit" with 65535 or the largest int, however long the sequences are.
void ExpectNoWindow(Named<int64_t> tokens, const Shape& scores) {
  const int64_t farthest = std::max(scores[2], scores[3]) - 1;
  Require(tokens >= std::min<int64_t>(farthest, std::numeric_limits<int32_t>::max()) ||
              tokens == std::numeric_limits<uint16_t>::max(),
          tokens.name, " is ", tokens.value,
          ", but a window that hides keys is not supported; use scoreBias or mask");
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    (aclnnFusedInferAttentionScoreV2, Python("attention")),
    "aclnn_fused_infer_attention_score_v2.h",
    "softmax(scale * Q K^T + scoreBias) V with grouped KV heads, in layout BSND, BNSD or BSH. A "
    "true mask hides a key. Lengths, paging, prefixes, windows and quantisation are refused",
    (Input, query, Sample("[1,1,4,4]")), (InputList, keys, Sample("[1,1,4,4]")),
    (InputList, values, Sample("[1,1,4,4]")), (OptionalInput, scoreBias, Sample("[1,1,4,4]")),
    (OptionalInput, mask), (OptionalIntArray, queryLengths), (OptionalIntArray, kvLengths),
    (OptionalInput, dequantScale1), (OptionalInput, quantScale1), (OptionalInput, dequantScale2),
    (OptionalInput, quantScale2), (OptionalInput, quantOffset2), (OptionalInput, kvScale),
    (OptionalInput, kvOffset), (OptionalInput, blockTable), (OptionalInput, queryPadding),
    (OptionalInput, kvPadding), (OptionalInput, keyScale), (OptionalInput, keyOffset),
    (OptionalInput, valueScale), (OptionalInput, valueOffset), (OptionalInput, keyPrefix),
    (OptionalInput, valuePrefix), (OptionalIntArray, prefixLengths), (Int, heads), (Double, scale),
    (Int, tokensBefore, Default("65535")), (Int, tokensAfter, Default("65535")),
    (Text, layout, Sample("BNSD")), (Int, kvHeads, Default("0")), (Int, sparseMode, Default("0")),
    (Int, precisionMode, Default("0")), (Int, blockSize, Default("0")),
    (Int, kvQuantMode, Default("0")), (Bool, wantLse), (Int, keyQuantMode, Default("0")),
    (Int, valueQuantMode, Default("0")), (Output, out, kSameType),
    (OptionalOutput, lseOut, kSameType)) {
  RefuseUnlessNull({dequantScale1, quantScale1, dequantScale2, quantScale2, quantOffset2, kvScale,
                    kvOffset, blockTable, queryPadding, kvPadding, keyScale, keyOffset, valueScale,
                    valueOffset, keyPrefix, valuePrefix});
  RefuseUnlessUnset({queryLengths, kvLengths, prefixLengths},
                    {sparseMode, blockSize, kvQuantMode, keyQuantMode, valueQuantMode});
  ExpectWithin(precisionMode, 0, 3);  // Each only permits less care than float32 throughout.
  Require(!wantLse || lseOut != nullptr, "lseOut is null, but wantLse is set");
  const Tensor key = OnlyMember(keys);
  const Tensor value = OnlyMember(values);
  const l0op::AttentionOptions options = {LayoutArgument(layout.value), heads,
                                          kvHeads == 0 ? heads : kvHeads, scale, wantLse};
  const Shape scores = l0op::AttentionRule(query, key, value, scoreBias, mask, options).scores;
  for (const auto& tokens : {tokensBefore, tokensAfter}) ExpectNoWindow(tokens, scores);
  const auto [result, lse] = Lower(l0op::Attention, query, key, value, scoreBias, mask, options);
  Set(out, result);
  if (wantLse) Set(lseOut, lse);
}

}  // namespace op
