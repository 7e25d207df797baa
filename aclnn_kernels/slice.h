#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// A box of `x`, copied. A size of -1 reaches the end of its axis. The first form writes `y` and
// returns it; its `offset` and `size` are host constants.
const aclTensor* Slice(const aclTensor* x, const aclTensor* y, const aclTensor* offset,
                       const aclTensor* size, aclOpExecutor* executor);
const aclTensor* Slice(const aclTensor* x, const aclIntArray* offsets, const aclIntArray* size,
                       aclOpExecutor* executor);

}  // namespace l0op
