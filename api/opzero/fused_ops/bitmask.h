// A ReLU's bitmask: a bit for each element in row-major order, eight to a byte, the first lowest.
#pragma once

#include "opdev/op_executor.h"

namespace opzero::fused {

// Where `x`, of `count` elements, is above 0. The last byte's spare bits are 0.
const aclTensor* PackPositive(const aclTensor* x, int64_t count, aclOpExecutor* executor);

// The bits as a bool tensor of this shape.
const aclTensor* Unpack(const aclTensor* bitmask, const op::Shape& shape, aclOpExecutor* executor);

}  // namespace opzero::fused
