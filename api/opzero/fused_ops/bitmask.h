// A ReLU's bitmask: a bit for each element in NHWC order, eight to a byte, the first in the lowest.
#pragma once

#include "opdev/op_executor.h"

namespace opzero::fused {

// Where `x`, of this [N, C, H, W] shape, is above 0. The last byte's spare bits are 0.
const aclTensor* PackPositive(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor);

// `x` where its bit is set, and 0 elsewhere.
const aclTensor* Masked(const aclTensor* x, const aclTensor* bitmask, aclOpExecutor* executor);

}  // namespace opzero::fused
