#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.full(outShape, value). `value` has one element; `dims` is a host constant equal to `outShape`.
const aclTensor* Fill(const aclTensor* dims, const aclTensor* value, const aclIntArray* outShape,
                      aclOpExecutor* executor);

}  // namespace l0op
