#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self * alpha in the dtype of `self`, computed as by Axpy.
const aclTensor* Muls(const aclTensor* self, float alpha, aclOpExecutor* executor);

// The same, for an alpha that a float cannot hold.
const aclTensor* Scale(const aclTensor* self, const op::Scalar& alpha, aclOpExecutor* executor);

}  // namespace l0op
