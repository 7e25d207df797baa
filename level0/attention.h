#pragma once

#include <limits>
#include <vector>

#include "opdev/op_executor.h"

namespace l0op {

inline constexpr int64_t kMaxHeadSize = 1024;
inline constexpr op::DataTypeSet kAttentionTypes =
    op::kHalfTypes | op::DataTypeSet{op::DataType::kFloat32};

// The axes of the query, key, value and result: Batch, Sequence, Number of heads, and the Depth of
// one head or the Hidden size of all. T has the Tokens of one batch after another.
enum class AttentionLayout : uint8_t { kBNSD, kBSND, kBSH, kSBH, kTND };

// The query at position i sees the keys from i - before to i + after. Either may be negative.
struct AttentionWindow {
  int64_t before = std::numeric_limits<int64_t>::max();
  int64_t after = std::numeric_limits<int64_t>::max();
  bool fromEnd = false;  // Positions are counted so that a batch's last query is at its last key.
};

struct AttentionOptions {
  AttentionLayout layout;
  int64_t heads;
  int64_t kvHeads;  // Each serves heads / kvHeads neighbouring query heads.
  double scale;
  bool wantLse = false;
  AttentionWindow window;
  bool mayRound = true;  // Whether weights may be rounded to a query's dtype of 16 bits.

  // Each batch's number of queries and of keys, or nothing if it has all. Later queries see no key.
  // In kTND they must be given, and add up to T.
  std::vector<int64_t> queryLengths, kvLengths;
  // If not null, int32 [B, any]: the pages that hold each batch's keys. The key and value are then
  // [pages, page size, H] or [pages, N, page size, D], whatever the layout.
  const aclTensor* blockTable = nullptr;
};

// softmax(scale * Q K^T + scoreBias) V, and if wanted the logarithm of each softmax's denominator,
// as float32 [B, N, S, 1] or [T, N, 1]. `scoreBias` and `mask` may be null, and broadcast to
// [B, N, S, keys], which in kTND has the longest batch's lengths. A key is hidden where the bias is
// minus infinity or the mask is true. A query that sees no key gives zeros.
std::tuple<const aclTensor*, const aclTensor*> Attention(
    const aclTensor* query, const aclTensor* key, const aclTensor* value,
    const aclTensor* scoreBias, const aclTensor* mask, const AttentionOptions& options,
    aclOpExecutor* executor);

// A weight stays, divided by `keep`, where RandomUniform's float32 in [0, 1) for this seed and
// offset is below `keep`. That draw has the scores' shape, with the keys rounded up to 4.
struct AttentionDropout {
  double keep = 1;
  int64_t seed = 0;
  int64_t offset = 0;
};

struct TrainingAttentionOptions {
  AttentionOptions attention;  // Without wantLse or pages, and with lengths only in kTND.
  AttentionDropout dropout;
};

// How often each of a row's statistics is repeated.
inline constexpr int64_t kStatisticCopies = 8;

using ThreeTensors = std::tuple<const aclTensor*, const aclTensor*, const aclTensor*>;

// Attention with dropout. After the result come the statistics that its gradient needs, like the
// logarithms but with kStatisticCopies of each: a row's largest score, and its sum of
// exp(score - largest) before dropout. A query that sees no key has the lowest float and 0.
ThreeTensors TrainingAttention(const aclTensor* query, const aclTensor* key, const aclTensor* value,
                               const aclTensor* mask, const TrainingAttentionOptions& options,
                               aclOpExecutor* executor);

// The gradients of the query, key and value, from that of the result and from what
// TrainingAttention gave for the same arguments.
ThreeTensors AttentionGrad(const aclTensor* query, const aclTensor* key, const aclTensor* value,
                           const aclTensor* mask, const aclTensor* gradOut, const aclTensor* out,
                           const aclTensor* maxima, const aclTensor* totals,
                           const TrainingAttentionOptions& options, aclOpExecutor* executor);

struct AttentionShapes {
  op::Shape statistics() const {
    op::Shape shape = lse;
    shape.back() = kStatisticCopies;
    return shape;
  }

  op::Shape out;
  op::Shape lse;
  op::Shape scores;
};

// A window with no side further from 0 than it can matter, and counted from the start unless the
// batches have lengths of their own.
AttentionWindow ClampedWindow(const AttentionOptions& options, const AttentionShapes& shapes);

// Attention's checks, for an operator's rule.
AttentionShapes AttentionRule(op::NamedTensor query, op::NamedTensor key, op::NamedTensor value,
                              op::NamedTensor scoreBias, op::NamedTensor mask,
                              const AttentionOptions& options);
// What AttentionGrad checks besides.
void AttentionGradRule(const AttentionShapes& shapes, op::DataType dtype, op::NamedTensor gradOut,
                       op::NamedTensor out, op::NamedTensor maxima, op::NamedTensor totals);

}  // namespace l0op
