#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// y.copy_(x): casts, and broadcasts unless the shapes differ only by axes of length 1. It is how an
// operator writes its output. Returns `y`.
const aclTensor* Assign(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor);

// x.clone(): what `x` holds now, whatever is written to it later. It costs a copy only then.
const aclTensor* Snapshot(const aclTensor* x, aclOpExecutor* executor);

}  // namespace l0op
