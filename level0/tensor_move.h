#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// y.copy_(x.reshape(y.shape)), for a dense `y` of the same dtype. Returns `y`.
const aclTensor* TensorMove(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor);

}  // namespace l0op
