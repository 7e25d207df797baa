#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// self.masked_scatter(mask, source), a copy. If `source` runs out, the rest keep their values and
// the next synchronisation fails.
const aclTensor* MaskedScatter(const aclTensor* self, const aclTensor* mask,
                               const aclTensor* source, aclOpExecutor* executor);

}  // namespace l0op
