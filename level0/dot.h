#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.dot.
const aclTensor* Dot(const aclTensor* self, const aclTensor* tensor, aclOpExecutor* executor);

}  // namespace l0op
