#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self.to(dstDtype): `self` itself if it has that dtype. Floats round to nearest even; to an
// integer they truncate and saturate, and NaN gives 0. Integers keep their low bits.
const aclTensor* Cast(const aclTensor* self, op::DataType dstDtype, aclOpExecutor* executor);

// The same, but a blocked tensor keeps its block length whatever the dtype.
const aclTensor* CastOnlyForConvBackward(const aclTensor* self, op::DataType dstDtype,
                                         aclOpExecutor* executor);

}  // namespace l0op
