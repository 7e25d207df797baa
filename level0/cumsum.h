#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// The running sum along `axis`, in the dtype of `x`.
const aclTensor* Cumsum(const aclTensor* x, int64_t axis, aclOpExecutor* executor);

}  // namespace l0op
