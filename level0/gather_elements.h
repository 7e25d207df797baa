#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.gather, with negative indices counting from the end. An index out of range gives zero, and
// fails the next synchronisation.
const aclTensor* GatherElements(const aclTensor* self, int64_t dim, const aclTensor* index,
                                aclOpExecutor* executor);

}  // namespace l0op
