#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// x.permute(perm), copied. The first form writes `y` and returns it; its `perm` is a host constant.
const aclTensor* Transpose(const aclTensor* x, const aclTensor* y, const aclTensor* perm,
                           aclOpExecutor* executor);
const aclTensor* Transpose(const aclTensor* x, const aclIntArray* perm, aclOpExecutor* executor);

}  // namespace l0op
