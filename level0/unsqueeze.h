#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.expand_dims, a view. The positions are the result's.
const aclTensor* UnsqueezeNd(const aclTensor* x, const aclIntArray* dim, aclOpExecutor* executor);
const aclTensor* UnsqueezeNd(const aclTensor* x, int64_t dim, aclOpExecutor* executor);

}  // namespace l0op
