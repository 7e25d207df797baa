#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// x.view(shape): shares memory with `x`, and fails where no strides can give the shape.
const aclTensor* View(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor);

// x.narrow(axis, start, length), which shares memory with `x`.
const aclTensor* Narrow(const aclTensor* x, int64_t axis, int64_t start, int64_t length,
                        aclOpExecutor* executor);

}  // namespace l0op
