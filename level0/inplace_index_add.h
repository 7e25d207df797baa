#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self.index_add_(dim, index, source, alpha=alphaTensor), where a null `alphaTensor` means 1. The
// two are the same. An index outside [0, n) is skipped, and fails the next synchronisation.
const aclTensor* InplaceIndexAddAiCore(const aclTensor* self, int64_t dim, const aclTensor* index,
                                       const aclTensor* source, const aclTensor* alphaTensor,
                                       aclOpExecutor* executor);
const aclTensor* InplaceIndexAddAiCpu(const aclTensor* self, int64_t dim, const aclTensor* index,
                                      const aclTensor* source, const aclTensor* alphaTensor,
                                      aclOpExecutor* executor);

// The same, given the two results of sorting the index. `value` is the unsorted source.
const aclTensor* InplaceIndexAddWithSorted(const aclTensor* self, int64_t dim,
                                           const aclTensor* sortedIndices, const aclTensor* pos,
                                           const aclTensor* value, const aclTensor* alphaTensor,
                                           aclOpExecutor* executor);

}  // namespace l0op
