#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// x.as_strided(shape, strides), from the first element of `x` to its last at most. Neither may be
// empty or have a negative stride.
const aclTensor* AsStrided(const aclTensor* x, const op::Shape& shape, const op::Strides& strides,
                           aclOpExecutor* executor);

}  // namespace l0op
