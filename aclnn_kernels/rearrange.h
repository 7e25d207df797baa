#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// Along `axis`, the `length` elements at start, start + step and so on. The step may be negative.
const aclTensor* StridedSlice(const aclTensor* x, int64_t axis, int64_t start, int64_t length,
                              int64_t step, aclOpExecutor* executor);

// torch.flip.
const aclTensor* Flip(const aclTensor* x, const aclIntArray* dims, aclOpExecutor* executor);

// torch.roll, with one shift for each axis of `x`.
const aclTensor* Roll(const aclTensor* x, const aclIntArray* shifts, aclOpExecutor* executor);

// np.tile, with one count for each axis of `x`.
const aclTensor* Tile(const aclTensor* x, const aclIntArray* repeats, aclOpExecutor* executor);

// np.repeat: each element `repeats` times along `axis`.
const aclTensor* RepeatElements(const aclTensor* x, int64_t repeats, int64_t axis,
                                aclOpExecutor* executor);

}  // namespace l0op
