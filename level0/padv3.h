#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// np.pad in mode "constant", "edge", "reflect", "symmetric" or "circular". `paddings` is a host
// constant, first axis first: [b0, a0, b1, a1...] if `paddingsContiguous`, else [b0, b1..., a0,
// a1...]. In the first three modes a negative amount crops. A null `constant_values` means 0.
const aclTensor* PadV3(const aclTensor* self, const aclTensor* paddings,
                       const aclTensor* constant_values, const std::string& mode,
                       bool paddingsContiguous, aclOpExecutor* executor);

}  // namespace l0op
