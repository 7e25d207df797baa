#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// Products of groups of neighbouring rows of x [M, K], each with its own matrix of `weight`
// [E, K, N]. The result is [M, N], with zeros after the last group.
//
// The int64 `ends` [G] says where each group ends, and `experts` [G] which matrix it takes. Without
// `experts`, group i takes matrix i. Without either, the E groups are equally long. Ends that
// decrease or leave x, or a group with rows but no such matrix, give zeros and fail the next
// synchronisation.
//
// Floats of up to 32 bits may be mixed, and their weight may be int8. Their sums are rounded once
// to `dtype`. int8 by int8 gives exact sums, for which `dtype` is int32.
const aclTensor* GroupedMatMul(const aclTensor* x, const aclTensor* weight, const aclTensor* ends,
                               const aclTensor* experts, op::DataType dtype,
                               aclOpExecutor* executor);

// The same for groups along K, of x [M, K] and `weight` [K, N]. The result is [G, M, N].
const aclTensor* GroupedMatMulAlongDepth(const aclTensor* x, const aclTensor* weight,
                                         const aclTensor* ends, op::DataType dtype,
                                         aclOpExecutor* executor);

}  // namespace l0op
