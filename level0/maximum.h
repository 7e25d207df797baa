#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.maximum. It gives NaN if either side is, and ranks -0 below +0.
const aclTensor* Maximum(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);

}  // namespace l0op
