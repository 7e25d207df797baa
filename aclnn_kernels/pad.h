#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// Pads with zeros. `paddings` is a host constant: a (before, after) pair per axis, first axis
// first.
const aclTensor* Pad(const aclTensor* self, const aclTensor* paddings, aclOpExecutor* executor);

}  // namespace l0op
