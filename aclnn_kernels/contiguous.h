#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// A regular view in the fewest axes.
struct ContiguousParam {
  op::Shape shape;
  op::Strides strides;
  int64_t offset = 0;
  bool permuted = false, gapped = false, broadcast = false;
};

// x.contiguous(): `x` itself if it is dense.
const aclTensor* Contiguous(const aclTensor* x, aclOpExecutor* executor);

// y.copy_(x), for equal shapes and dtypes. Returns `y`.
const aclTensor* ViewCopy(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor);

// A dense view of `x` with its axes in memory order. `x` has no gaps and repeats nothing.
const aclTensor* PickViewAsContiguous(const aclTensor* x, aclOpExecutor* executor);

// The inverse: a view of dense `x` with the shape, strides and format of `y`.
const aclTensor* ReViewToOut(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor);

// Whether no two axes of a view interleave and it fits its storage; if so, `param` describes it.
bool CanOptimizeContiguous(const op::Shape& viewShape, const op::Strides& strides, int64_t offset,
                           int64_t storageSize, ContiguousParam& param);

// The same for a destination: there is no bound, and a view that repeats elements is refused.
bool CanOptimizeView(const op::Shape& viewShape, const op::Strides& strides, int64_t offset,
                     ContiguousParam& param);

}  // namespace l0op
