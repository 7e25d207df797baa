#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// The sum in the dtype of `x`. An empty `axes` reduces every axis.
const aclTensor* ReduceSumOp(const aclTensor* x, const aclIntArray* axes, bool keep_dims,
                             aclOpExecutor* executor);

}  // namespace l0op
