// Narrowing the choice of the next token.
#include <cmath>

#include "level0/checked.h"
#include "level0/cumsum.h"
#include "level0/sort.h"
#include "operators/common.h"

namespace op {

OPZ_STATELESS_OPERATOR(
    (aclnnApplyTopKTopP, Python("top_k_top_p")), "aclnn_apply_top_k_top_p.h",
    "each row of logits with -inf for those below its k-th largest, and then for the smallest, as "
    "long as their probabilities add up to at most 1 - p. The largest always stays",
    (Input, logits, kFloatTypes, Rank(2)), (OptionalInput, p, kFloatTypes, Rank(1), Sample("[4]")),
    (OptionalInput, k, kIndexTypes, Rank(1), Sample("ones")), (Output, out, kSameType)) {
  const int64_t length = logits.length(1);
  for (const Tensor& each : {p, k}) ExpectShape(each, {logits.length(0)});
  if (logits.num_elements() == 0 || (p == nullptr && k == nullptr)) return Set(out, logits);
  const DataType position_type = length <= INT32_MAX ? DataType::kInt32 : DataType::kInt64;
  const auto [sorted, positions] = Lower(l0op::Sort, logits, -1, false, true, position_type);

  Tensor lowest = Full(logits, {}, -HUGE_VAL, logits.dtype());
  if (k != nullptr) {
    const Tensor count = Unsqueeze(Cast(k, DataType::kInt64), 1);
    const Tensor kth = Lower(l0op::Checked, length - count, Either(count<1, count> length),
                             "k is below 1 or above the length of a row");
    lowest = Gather(sorted, 1, kth);
  }
  if (p == nullptr) return Set(out, Where(logits < lowest, -HUGE_VAL, logits));

  const DataType wide = ComputeType(logits.dtype());
  const Tensor largest = Cast(Slice(sorted, 1, length - 1, 1), wide);
  const Tensor weights = Where(sorted < lowest, 0, Exp(Cast(sorted, wide) - largest));
  const Tensor sums = Lower(l0op::Cumsum, weights, 1);
  const Tensor shares = sums / Slice(sums, 1, length - 1, 1);
  const Tensor goes = Either(sorted < lowest, shares <= 1 - Unsqueeze(Cast(p, wide), 1));
  // What goes is a prefix of the sorted row, so the first element that stays decides.
  const Tensor first = Minimum(Sum(Cast(goes, DataType::kInt64), 1), length - 1);
  lowest = Gather(sorted, 1, first);
  const Tensor is_before = Iota(logits, length, 1, 2) < Gather(positions, 1, first);
  Set(out, Where(Either(logits < lowest, Both(Eq(logits, lowest), is_before)), -HUGE_VAL, logits));
}

}  // namespace op
