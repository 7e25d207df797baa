#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.squeeze, a view. An empty list removes every axis of length 1.
const aclTensor* SqueezeNd(const aclTensor* x, const aclIntArray* dim, aclOpExecutor* executor);
const aclTensor* SqueezeNd(const aclTensor* x, int64_t dim, aclOpExecutor* executor);

}  // namespace l0op
