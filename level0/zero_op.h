#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.zeros_like. It does not read `self`.
const aclTensor* ZerosLike(const aclTensor* self, aclOpExecutor* executor);

}  // namespace l0op
