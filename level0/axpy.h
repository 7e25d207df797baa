#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self + alpha * other. With an integer result and an alpha that is not whole, it computes in
// float64.
const aclTensor* Axpy(const aclTensor* self, const aclTensor* other, float alpha,
                      aclOpExecutor* executor);

// self + alpha * other and self - alpha * other, for an alpha that a float cannot hold.
const aclTensor* AddScaled(const aclTensor* self, const aclTensor* other, const op::Scalar& alpha,
                           aclOpExecutor* executor);
const aclTensor* SubScaled(const aclTensor* self, const aclTensor* other, const op::Scalar& alpha,
                           aclOpExecutor* executor);

}  // namespace l0op
