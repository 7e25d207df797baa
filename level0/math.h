#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// Each is the PyTorch function of its name, with broadcasting and torch.promote_types. The first
// group gives float32 for integers.
const aclTensor* Exp(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Log(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Sqrt(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Sin(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Cos(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Tanh(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Erf(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Div(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);

const aclTensor* Neg(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Abs(const aclTensor* x, aclOpExecutor* executor);
const aclTensor* Sub(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);
const aclTensor* Pow(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);
const aclTensor* Equal(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);
const aclTensor* NotEqual(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);
const aclTensor* Less(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);
const aclTensor* LessEqual(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor);

// torch.where. The condition is bool.
const aclTensor* Select(const aclTensor* condition, const aclTensor* self, const aclTensor* other,
                        aclOpExecutor* executor);

}  // namespace l0op
