#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self[index] = source, in place and in order of position, for an index of rank 1. One that is
// negative or too large is skipped, and is no fault. Returns `self`.
const aclTensor* AssignSlices(const aclTensor* self, const aclTensor* index,
                              const aclTensor* source, aclOpExecutor* executor);

}  // namespace l0op
