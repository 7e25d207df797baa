#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// Spreads the elements `dilations` apart and pads as Pad does, with `paddingValue` everywhere else.
// `pads` may be null. Unlike a pad it does not fuse: it fills a temporary, and writes `x` into
// that.
const aclTensor* Dilation(const aclTensor* x, const aclIntArray* dilations, const aclIntArray* pads,
                          float paddingValue, aclOpExecutor* executor);

}  // namespace l0op
