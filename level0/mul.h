#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.mul; on bool, AND.
const aclTensor* Mul(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);

}  // namespace l0op
