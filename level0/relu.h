#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.relu. After a matmul or a convolution it runs in the library's epilogue.
const aclTensor* Relu(const aclTensor* x, aclOpExecutor* executor);

}  // namespace l0op
