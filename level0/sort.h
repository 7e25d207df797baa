#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// torch.sort, always stable: the values and their positions along `dim`. NaN ranks above infinity.
// NOLINTNEXTLINE(readability-const-return-type): the signature is fixed.
const std::tuple<aclTensor*, aclTensor*> Sort(const aclTensor* self, int64_t dim, bool descending,
                                              bool stable, op::DataType indicesType,
                                              aclOpExecutor* executor);

// The first `k` of those along `dim`.
std::tuple<const aclTensor*, const aclTensor*> TopK(const aclTensor* self, int64_t k, int64_t dim,
                                                    bool descending, op::DataType indicesType,
                                                    aclOpExecutor* executor);

}  // namespace l0op
