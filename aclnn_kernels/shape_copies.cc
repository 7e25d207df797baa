// Transpose and Slice, which each return a copy or write a destination.
#include "aclnn_kernels/lowering.h"
#include "aclnn_kernels/slice.h"
#include "aclnn_kernels/transpose.h"

namespace l0op {
namespace {

using Integers = std::span<const int64_t>;

const op::Op kTranspose("Transpose", op::kAllTypes);
const op::Op kSlice("Slice", op::kAllTypes);

Value Transposed(Recorder& recorder, const aclTensor* x, Integers perm) {
  op::Dims order;
  op::PermutedShape(x->shape(), perm, "perm", order);
  return recorder.graph().Permute(recorder.Read(x), order);
}

Value Sliced(Recorder& recorder, const aclTensor* x, Integers offsets, const char* offsets_name,
             Integers sizes) {
  const op::Dims starts = PerAxis(offsets, x->rank(), offsets_name);
  op::Shape shape = PerAxis(sizes, x->rank(), "size");
  for (int axis = 0; axis < x->rank(); ++axis) {
    const int64_t length = x->shape()[axis];
    Require(starts[axis] >= 0 && starts[axis] <= length, offsets_name, " has ", starts[axis],
            " for axis ", axis, " of length ", length);
    if (shape[axis] == -1) shape[axis] = length - starts[axis];
    Require(shape[axis] >= 0 && shape[axis] <= length - starts[axis], "size has ", shape[axis],
            " for axis ", axis, ", which has ", length - starts[axis], " after its offset");
  }
  return recorder.graph().Slice(recorder.Read(x), starts, op::Dims::Filled(x->rank(), 1), shape);
}

}  // namespace

const aclTensor* Transpose(const aclTensor* x, const aclTensor* y, const aclTensor* perm,
                           aclOpExecutor* executor) {
  return Record(kTranspose, executor, {{"x", x}, {"y", y, kDestination}, {"perm", perm, kTensor}},
                [&](Recorder& recorder, Graph&) {
                  return WriteExactly(
                      recorder, {y, "y"},
                      Transposed(recorder, x, recorder.ConstantIntegers(perm, "perm")));
                });
}

const aclTensor* Transpose(const aclTensor* x, const aclIntArray* perm, aclOpExecutor* executor) {
  return Record(kTranspose, executor, {{"x", x}, {"perm", perm}}, [&](Recorder& recorder, Graph&) {
    return recorder.Result(Transposed(recorder, x, perm->values));
  });
}

const aclTensor* Slice(const aclTensor* x, const aclTensor* y, const aclTensor* offset,
                       const aclTensor* size, aclOpExecutor* executor) {
  return Record(
      kSlice, executor,
      {{"x", x}, {"y", y, kDestination}, {"offset", offset, kTensor}, {"size", size, kTensor}},
      [&](Recorder& recorder, Graph&) {
        return WriteExactly(recorder, {y, "y"},
                            Sliced(recorder, x, recorder.ConstantIntegers(offset, "offset"),
                                   "offset", recorder.ConstantIntegers(size, "size")));
      });
}

const aclTensor* Slice(const aclTensor* x, const aclIntArray* offsets, const aclIntArray* size,
                       aclOpExecutor* executor) {
  return Record(kSlice, executor, {{"x", x}, {"offsets", offsets}, {"size", size}},
                [&](Recorder& recorder, Graph&) {
                  return recorder.Result(
                      Sliced(recorder, x, offsets->values, "offsets", size->values), x);
                });
}

}  // namespace l0op
