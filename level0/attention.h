#pragma once

#include "opdev/op_executor.h"

namespace l0op {

inline constexpr int64_t kMaxHeadSize = 1024;

// The axes of the query, key, value and result: Batch, Sequence, Number of heads, and the Depth of
// one head or the Hidden size of all.
enum class AttentionLayout : uint8_t { kBNSD, kBSND, kBSH };

struct AttentionOptions {
  AttentionLayout layout;
  int64_t heads;
  int64_t kvHeads;  // Each serves heads / kvHeads neighbouring query heads.
  double scale;
  bool wantLse = false;
};

// softmax(scale * Q K^T + scoreBias) V, and if wanted the logarithm of each softmax's denominator,
// as float32 [B, N, S, 1]. `scoreBias` and `mask` may be null, and broadcast to [B, N, S, keys].
// A key is hidden where the bias is minus infinity or the mask is true. A query that sees no key
// gives zeros.
std::tuple<const aclTensor*, const aclTensor*> Attention(
    const aclTensor* query, const aclTensor* key, const aclTensor* value,
    const aclTensor* scoreBias, const aclTensor* mask, const AttentionOptions& options,
    aclOpExecutor* executor);

struct AttentionShapes {
  op::Shape out;
  op::Shape lse;
  op::Shape scores;
};

// Attention's checks, for an operator's rule.
AttentionShapes AttentionRule(op::NamedTensor query, op::NamedTensor key, op::NamedTensor value,
                              op::NamedTensor scoreBias, op::NamedTensor mask,
                              const AttentionOptions& options);

}  // namespace l0op
