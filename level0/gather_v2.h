#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.take(self, indices, axis), after `batchDims` leading axes that both share. An index out of
// range gives zeros, and fails the next synchronisation.
const aclTensor* GatherV2(const aclTensor* self, int64_t axis, const aclTensor* indices,
                          aclOpExecutor* executor, int batchDims = 0,
                          bool negativeIndexSupport = false);

// The same; `implMode` changes nothing.
const aclTensor* GatherV2WithImplMode(const aclTensor* self, int64_t axis, const aclTensor* indices,
                                      int64_t implMode, aclOpExecutor* executor, int batchDims = 0,
                                      bool negativeIndexSupport = false);

}  // namespace l0op
