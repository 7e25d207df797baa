#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// x @ ((weight + offset) * scale) + bias, in x's dtype. x is [..., K] and `weight` is [K, N], of
// int8 or int4. `scale` and `offset` broadcast to [groups, N], where a group is `groupSize` steps
// along K, or all of them for 0. `offset` and `bias` may be null.
const aclTensor* QuantizedMatMul(const aclTensor* x, const aclTensor* weight,
                                 const aclTensor* scale, const aclTensor* offset,
                                 const aclTensor* bias, int64_t groupSize, aclOpExecutor* executor);

// Its checks, for an operator's rule. Returns the result's shape.
op::Shape QuantizedMatMulRule(op::NamedTensor x, op::NamedTensor weight, op::NamedTensor scale,
                              op::NamedTensor offset, op::NamedTensor bias, int64_t groupSize);

}  // namespace l0op
