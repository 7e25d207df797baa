#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.broadcast_to, copied. The first form writes `y` and returns it; its `shape` is a host
// constant.
const aclTensor* BroadcastTo(const aclTensor* x, const aclTensor* y, const aclTensor* shape,
                             aclOpExecutor* executor);
const aclTensor* BroadcastTo(const aclTensor* x, const aclIntArray* shape, aclOpExecutor* executor);

}  // namespace l0op
