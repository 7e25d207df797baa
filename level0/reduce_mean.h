#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.mean. An empty `dim` reduces every axis, or with `noopWithEmptyAxes` none.
const aclTensor* ReduceMean(const aclTensor* self, const aclIntArray* dim, bool keepDim,
                            aclOpExecutor* executor);
const aclTensor* ReduceMean(const aclTensor* self, const aclIntArray* dim, bool keepDim,
                            bool noopWithEmptyAxes, aclOpExecutor* executor);

}  // namespace l0op
