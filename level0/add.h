#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.add; on bool, OR.
const aclTensor* Add(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);

}  // namespace l0op
