#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// x.reshape(shape): a view if `x` is dense. One length may be -1.
const aclTensor* Reshape(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor);
const aclTensor* Reshape(const aclTensor* x, const aclIntArray* shape, aclOpExecutor* executor);

}  // namespace l0op
