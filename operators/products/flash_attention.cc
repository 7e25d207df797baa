// Attention for training. Its versions differ only in which arguments they have.
#include "operators/products/flash_call.h"

namespace op {
namespace {

constexpr Sample kSampleStatistics = {"[1,1,4,8]"};
constexpr Default kNoLimit = {"2147483647"};

// The others make a bias of their own.
void ExpectPlainBias(Named<int64_t> mode) { ExpectWithin(mode, 0, 1); }

}  // namespace

// Runs of parameters that the versions share.
#define OPZ_HEADS \
  (Input, query, kSampleHeads), (Input, key, kSampleHeads), (Input, value, kSampleHeads)
#define OPZ_HEADS_AND_ROPE                                                              \
  (Input, query, kSampleHeads), (OptionalInput, queryRope), (Input, key, kSampleHeads), \
      (OptionalInput, keyRope), (Input, value, kSampleHeads)
#define OPZ_MASKS                                                                      \
  (OptionalInput, scoreBias), (OptionalInput, dropMask), (OptionalInput, paddingMask), \
      (OptionalInput, mask)
#define OPZ_FORWARD_PASS                                                                \
  (Input, gradResult, kSampleHeads), OPZ_MASKS, (Input, softmaxMax, kSampleStatistics), \
      (Input, softmaxSum, kSampleStatistics), (OptionalInput, softmax),                 \
      (Input, result, kSampleHeads)
#define OPZ_SCALES \
  (OptionalInput, queryScale), (OptionalInput, keyScale), (OptionalInput, valueScale)
#define OPZ_PREFIXES (OptionalIntArray, prefixLengths)
#define OPZ_LENGTHS OPZ_PREFIXES, (OptionalIntArray, queryLengths), (OptionalIntArray, kvLengths)
#define OPZ_STARTS (OptionalIntArray, queryStarts), (OptionalIntArray, kvStarts)
#define OPZ_SCORES(keep_sample)                                                  \
  (Double, scale), (Double, keepProb, Default("1.0"), Sample(keep_sample)),      \
      (Int, tokensBefore, kNoLimit), (Int, tokensAfter, kNoLimit), (Int, heads), \
      (Text, layout, Sample("BNSD"))
#define OPZ_MODES (Int, precisionMode, Default("0")), (Int, sparseMode, Default("0"))
#define OPZ_BIAS_MODE (Int, biasMode, Default("1"))
#define OPZ_SOFTMAX_LAYOUT (Text, softmaxLayout, Default("''"), Sample(""))
#define OPZ_SEED (Int, seed, Default("0")), (Int, offset, Default("0"))
#define OPZ_RESULTS                                                 \
  (Output, softmaxMax, kSameType), (Output, softmaxSum, kSameType), \
      (OptionalOutput, softmaxOut, kLeftOut), (Output, out, kSameType)
#define OPZ_GRADIENTS \
  (Output, gradQuery, kSameType), (Output, gradKey, kSameType), (Output, gradValue, kSameType)
#define OPZ_OF_BIAS (OptionalOutput, gradScoreBias, kLeftOut)
#define OPZ_OF_SINK (OptionalOutput, gradSink, kLeftOut)

// The bodies, given the fields of FlashExtras.
#define OPZ_FLASH_CALL(...)                                                                      \
  FlashCall({query, key, value, mask, scale, keepProb, tokensBefore, tokensAfter, heads, layout, \
             precisionMode, sparseMode},                                                         \
            {__VA_ARGS__})
#define OPZ_RUN_FORWARD(...)                                                 \
  RefuseUnlessAbsent({scoreBias, paddingMask, softmaxOut}, {prefixLengths}); \
  OPZ_FLASH_CALL(__VA_ARGS__).Forward(softmaxMax, softmaxSum, out)
#define OPZ_RUN_BACKWARD(of_sink, ...)                                                         \
  RefuseUnlessAbsent({scoreBias, paddingMask, softmax, gradScoreBias}, {prefixLengths});       \
  OPZ_FLASH_CALL(__VA_ARGS__)                                                                  \
      .Backward({gradResult, result, softmaxMax, softmaxSum}, {gradQuery, gradKey, gradValue}, \
                of_sink)

OPZ_STATELESS_OPERATOR(
    (aclnnFlashAttentionScoreV4, Python("flash_attention")), "aclnn_flash_attention_score.h",
    "dropout(softmax(scale * Q K^T)) V with grouped KV heads, after each row's largest score and "
    "sum of weights. A true mask hides a key, and sparseMode 0 to 4 chooses a window",
    OPZ_HEADS, OPZ_MASKS, (OptionalInput, queryRope), (OptionalInput, keyRope), OPZ_SCALES,
    (OptionalInput, sink), OPZ_LENGTHS, OPZ_STARTS, OPZ_SCORES("0.5"), OPZ_MODES,
    (Int, outType, Default("0")), OPZ_BIAS_MODE, OPZ_SOFTMAX_LAYOUT, OPZ_SEED, OPZ_RESULTS) {
  RefuseUnlessAbsent({dropMask, queryRope, keyRope, queryScale, keyScale, valueScale},
                     {queryStarts, kvStarts}, {outType});
  ExpectPlainBias(biasMode);
  OPZ_RUN_FORWARD(std::nullopt, sink, queryLengths, kvLengths, softmaxLayout.value, seed, offset);
}

OPZ_STATELESS_OPERATOR(
    (aclnnFlashAttentionScoreGradV4, Python("flash_attention_backward")),
    "aclnn_flash_attention_score_grad.h",
    "The gradients of the query, key and value of FlashAttentionScoreV4, from its arguments "
    "and results",
    OPZ_HEADS, OPZ_FORWARD_PASS, (OptionalInput, sink), (OptionalInput, queryRope),
    (OptionalInput, keyRope), OPZ_SCALES, (OptionalInput, gradScale), (OptionalInput, resultScale),
    OPZ_LENGTHS, OPZ_STARTS, OPZ_SCORES("0.5"), OPZ_SOFTMAX_LAYOUT, OPZ_MODES, OPZ_BIAS_MODE,
    OPZ_SEED, (Int, outType, Default("0")), OPZ_GRADIENTS,
    (OptionalOutput, gradQueryRope, kLeftOut), (OptionalOutput, gradKeyRope, kLeftOut), OPZ_OF_BIAS,
    OPZ_OF_SINK) {
  RefuseUnlessAbsent({dropMask, queryRope, keyRope, queryScale, keyScale, valueScale, gradScale,
                      resultScale, gradQueryRope, gradKeyRope},
                     {queryStarts, kvStarts}, {outType});
  ExpectPlainBias(biasMode);
  Require(IsAbsent(sink),
          "sink is not supported, since torch_npu leaves it out of the forward pass on this chip. "
          "It passes it to both under OPZERO_SOC=Ascend910B3");
  OPZ_RUN_BACKWARD(gradSink, std::nullopt, std::nullopt, queryLengths, kvLengths,
                   softmaxLayout.value, seed, offset);
}

OPZ_STATELESS_OPERATOR(
    (aclnnFlashAttentionScore, Python("flash_attention_v1")), "aclnn_flash_attention_score.h",
    "FlashAttentionScoreV4, but the weights that stay are the set bits of dropMask", OPZ_HEADS,
    OPZ_MASKS, OPZ_PREFIXES, OPZ_SCORES("1"), OPZ_MODES, OPZ_RESULTS) {
  OPZ_RUN_FORWARD(dropMask);
}

OPZ_STATELESS_OPERATOR(
    (aclnnFlashAttentionScoreGrad, Python("flash_attention_v1_backward")),
    "aclnn_flash_attention_score_grad.h",
    "The gradients of the query, key and value of FlashAttentionScore, from its arguments and "
    "results",
    OPZ_HEADS, OPZ_FORWARD_PASS, OPZ_PREFIXES, OPZ_SCORES("1"), OPZ_MODES, OPZ_GRADIENTS,
    OPZ_OF_BIAS) {
  OPZ_RUN_BACKWARD(std::nullopt, dropMask);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionScoreV3, Python("flash_attention_v3")),
                       "aclnn_flash_attention_score.h", "FlashAttentionScore with sinks", OPZ_HEADS,
                       OPZ_MASKS, (OptionalInput, sink), OPZ_PREFIXES, OPZ_STARTS, OPZ_SCORES("1"),
                       OPZ_MODES, OPZ_BIAS_MODE, OPZ_RESULTS) {
  RefuseUnlessAbsent({}, {queryStarts, kvStarts});
  ExpectPlainBias(biasMode);
  OPZ_RUN_FORWARD(dropMask, sink);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionScoreGradV3, Python("flash_attention_v3_backward")),
                       "aclnn_flash_attention_score_grad.h",
                       "The gradients of FlashAttentionScoreV3", OPZ_HEADS, OPZ_FORWARD_PASS,
                       (OptionalInput, sink), OPZ_PREFIXES, OPZ_STARTS, OPZ_SCORES("1"), OPZ_MODES,
                       OPZ_BIAS_MODE, OPZ_GRADIENTS, OPZ_OF_BIAS, OPZ_OF_SINK) {
  RefuseUnlessAbsent({}, {queryStarts, kvStarts});
  ExpectPlainBias(biasMode);
  OPZ_RUN_BACKWARD(gradSink, dropMask, sink);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionVarLenScore, Python("varlen_attention")),
                       "aclnn_flash_attention_score.h",
                       "FlashAttentionScore for batches of different lengths, in layout TND",
                       OPZ_HEADS, OPZ_MASKS, OPZ_LENGTHS, OPZ_SCORES("1"), OPZ_MODES, OPZ_RESULTS) {
  OPZ_RUN_FORWARD(dropMask, std::nullopt, queryLengths, kvLengths);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionUnpaddingScoreGrad, Python("varlen_attention_backward")),
                       "aclnn_flash_attention_score_grad.h",
                       "The gradients of FlashAttentionVarLenScore", OPZ_HEADS, OPZ_FORWARD_PASS,
                       OPZ_LENGTHS, OPZ_SCORES("1"), OPZ_MODES, OPZ_GRADIENTS, OPZ_OF_BIAS) {
  OPZ_RUN_BACKWARD(std::nullopt, dropMask, std::nullopt, queryLengths, kvLengths);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionVarLenScoreV4, Python("varlen_attention_v4")),
                       "aclnn_flash_attention_score.h",
                       "FlashAttentionVarLenScore with a choice of the statistics' layout",
                       OPZ_HEADS, OPZ_MASKS, OPZ_LENGTHS, OPZ_SCORES("1"), OPZ_MODES,
                       OPZ_SOFTMAX_LAYOUT, OPZ_RESULTS) {
  OPZ_RUN_FORWARD(dropMask, std::nullopt, queryLengths, kvLengths, softmaxLayout.value);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionUnpaddingScoreGradV4,
                        Python("varlen_attention_v4_backward")),
                       "aclnn_flash_attention_score_grad.h",
                       "The gradients of FlashAttentionVarLenScoreV4", OPZ_HEADS, OPZ_FORWARD_PASS,
                       OPZ_LENGTHS, OPZ_SCORES("1"), OPZ_MODES, OPZ_GRADIENTS, OPZ_OF_BIAS,
                       OPZ_SOFTMAX_LAYOUT) {
  OPZ_RUN_BACKWARD(std::nullopt, dropMask, std::nullopt, queryLengths, kvLengths,
                   softmaxLayout.value);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionVarLenScoreV5, Python("varlen_attention_v5")),
                       "aclnn_flash_attention_score.h", "FlashAttentionVarLenScoreV4 with sinks",
                       OPZ_HEADS_AND_ROPE, OPZ_MASKS, (OptionalInput, sink), OPZ_LENGTHS,
                       OPZ_STARTS, OPZ_SCORES("1"), OPZ_MODES, OPZ_BIAS_MODE, OPZ_SOFTMAX_LAYOUT,
                       OPZ_RESULTS) {
  RefuseUnlessAbsent({queryRope, keyRope}, {queryStarts, kvStarts});
  ExpectPlainBias(biasMode);
  OPZ_RUN_FORWARD(dropMask, sink, queryLengths, kvLengths, softmaxLayout.value);
}

OPZ_STATELESS_OPERATOR((aclnnFlashAttentionUnpaddingScoreGradV5,
                        Python("varlen_attention_v5_backward")),
                       "aclnn_flash_attention_score_grad.h",
                       "The gradients of FlashAttentionVarLenScoreV5", OPZ_HEADS_AND_ROPE,
                       OPZ_FORWARD_PASS, (OptionalInput, sink), OPZ_LENGTHS, OPZ_STARTS,
                       OPZ_SCORES("1"), OPZ_MODES, OPZ_BIAS_MODE, OPZ_SOFTMAX_LAYOUT,
                       (Output, gradQuery, kSameType), (OptionalOutput, gradQueryRope, kLeftOut),
                       (Output, gradKey, kSameType), (OptionalOutput, gradKeyRope, kLeftOut),
                       (Output, gradValue, kSameType), OPZ_OF_BIAS, OPZ_OF_SINK) {
  RefuseUnlessAbsent({queryRope, keyRope, gradQueryRope, gradKeyRope}, {queryStarts, kvStarts});
  ExpectPlainBias(biasMode);
  OPZ_RUN_BACKWARD(gradSink, dropMask, sink, queryLengths, kvLengths, softmaxLayout.value);
}

}  // namespace op
