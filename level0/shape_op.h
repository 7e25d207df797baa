#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// The shape of `x`, as a host constant of int64.
const aclTensor* Shape_op(const aclTensor* x, aclOpExecutor* executor);

}  // namespace l0op
