#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// The same as GatherV2. No other header includes this one, because some programs define the
// function themselves and repeat its default arguments.
const aclTensor* GatherV3(const aclTensor* self, int64_t axis, const aclTensor* indices,
                          aclOpExecutor* executor, int batchDims = 0,
                          bool negativeIndexSupport = false);

}  // namespace l0op
