#include <algorithm>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/rearrange.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "level0/broadcast_to.h"

namespace {

using l0op::Assign;
using op::Require;
using op::Shape;

// The shape of `x` with leading axes of length 1 added, for a list with an entry per result axis.
Shape WithLeadingAxes(op::NamedTensor x, op::Named<const aclIntArray*> list) {
  Require(std::ssize(list->values) >= x->rank() && list->values.size() <= op::kMaxRank, list.name,
          " is ", op::ListOf{list->values}, ", but must have ", x->rank(), " to ", op::kMaxRank,
          " entries");
  Shape shape = x->shape();
  while (shape.size() < std::ssize(list->values)) shape.insert(0, 1);
  return shape;
}

int64_t RepeatedLength(int64_t length, int64_t repeats, const char* name) {
  Require(repeats >= 0, name, " has the negative count ", repeats);
  Require(!__builtin_mul_overflow(length, repeats, &length), name, " has the count ", repeats,
          ", which overflows int64");
  return length;
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnCast, "aclnn_cast.h", "x.to(dtype)", (Input, x), (Type, dtype),
                       (Output, out)) {
  op::ExpectType(x, op::kAllTypes);
  op::ExpectOutput(out, x->shape(), op::TypeArgument(dtype));
  Assign(l0op::Cast(x, out->dtype(), executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceCopy, "aclnn_copy.h", "dst.copy_(src)", (InOut, dst),
                       (Input, src)) {
  op::ExpectType(dst, op::kAllTypes);
  op::ExpectType(src, op::kAllTypes);
  if (!op::EqualButForUnitAxes(src->shape(), dst->shape()))
    op::ExpectBroadcastsTo(src, dst->shape());
  Assign(src, dst, executor);
}

OPZ_STATELESS_OPERATOR(aclnnPermute, "aclnn_permute.h", "x.permute(dims)", (Input, x),
                       (IntArray, dims), (Output, out)) {
  op::Dims order;
  op::ExpectMovedTo(out, op::PermutedShape(x->shape(), dims->values, dims.name, order), x);
  Assign(l0op::Transpose(x, dims, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSlice, "aclnn_slice.h", "x[start:end:step] along dim", (Input, x),
                       (Int, dim), (Int, start), (Int, end), (Int, step), (Output, out)) {
  const int axis = op::NormalizeAxis(dim, x->rank(), dim.name);
  Require(step > 0, "step is ", step.value, ", but must be positive");
  Shape shape = x->shape();
  const auto clamp = [length = shape[axis]](int64_t position) {
    return std::clamp<int64_t>(position < 0 ? position + length : position, 0, length);
  };
  const int64_t first = clamp(start);
  shape[axis] = clamp(end) > first ? (clamp(end) - first - 1) / step + 1 : 0;
  op::ExpectMovedTo(out, shape, x);
  Assign(l0op::StridedSlice(x, axis, first, shape[axis], step, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnExpand, "aclnn_expand.h", "x.expand(shape)", (Input, x),
                       (IntArray, shape), (Output, out)) {
  Shape result = WithLeadingAxes(x, shape);
  for (int axis = 0; axis < result.size(); ++axis) {
    const int64_t length = shape->values[axis];
    if (length == -1 && axis >= result.size() - x->rank()) continue;
    Require(length >= 0 && (result[axis] == 1 || result[axis] == length), "shape is ",
            op::ListOf{shape->values}, ", to which x of shape ", x->shape(), " does not expand");
    result[axis] = length;
  }
  op::ExpectMovedTo(out, result, x);
  Assign(l0op::BroadcastTo(x, executor->AllocIntArray(result), executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnFlip, "aclnn_flip.h", "torch.flip", (Input, x), (IntArray, dims),
                       (Output, out)) {
  op::NormalizeAxes(dims->values, std::max(x->rank(), 1), dims.name);
  op::ExpectMovedTo(out, x->shape(), x);
  Assign(l0op::Flip(x, dims, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnRoll, "aclnn_roll.h",
                       "torch.roll; an empty dims rolls the flattened tensor", (Input, x),
                       (IntArray, shifts), (IntArray, dims), (Output, out)) {
  const bool flatten = dims->values.empty();
  Require(shifts->values.size() == (flatten ? 1 : dims->values.size()), "shifts is ",
          op::ListOf{shifts->values}, ", but dims is ", op::ListOf{dims->values});
  const Shape shape = flatten ? Shape{x->num_elements()} : x->shape();
  op::Dims totals = op::Dims::Filled(shape.size(), 0);
  for (size_t i = 0; i < shifts->values.size(); ++i) {
    const int axis = flatten ? 0 : op::NormalizeAxis(dims->values[i], x->rank(), dims.name);
    const int64_t length = std::max<int64_t>(shape[axis], 1);
    totals[axis] = (totals[axis] + shifts->values[i] % length) % length;
  }
  op::ExpectMovedTo(out, x->shape(), x);
  const aclTensor* rolled =
      l0op::Roll(l0op::Reshape(x, shape, executor), executor->AllocIntArray(totals), executor);
  Assign(l0op::Reshape(rolled, x->shape(), executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnRepeat, "aclnn_repeat.h", "x.repeat(repeats)", (Input, x),
                       (IntArray, repeats), (Output, out)) {
  const Shape widened = WithLeadingAxes(x, repeats);
  Shape shape;
  for (int axis = 0; axis < widened.size(); ++axis) {
    shape.push_back(RepeatedLength(widened[axis], repeats->values[axis], repeats.name));
  }
  op::ExpectMovedTo(out, shape, x);
  Assign(l0op::Tile(l0op::Reshape(x, widened, executor), repeats, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnRepeatInterleaveIntWithDim, "aclnn_repeat_interleave.h",
                       "torch.repeat_interleave(x, repeats, dim, output_size=outputSize)",
                       (Input, x), (Int, repeats), (Int, dim), (Int, outputSize), (Output, out)) {
  const int axis = op::NormalizeAxis(dim, x->rank(), dim.name);
  Shape shape = x->shape();
  shape[axis] = RepeatedLength(shape[axis], repeats, repeats.name);
  Require(outputSize == shape[axis], "outputSize is ", outputSize.value, ", but the result has ",
          shape[axis], " along dim");
  op::ExpectMovedTo(out, shape, x);
  Assign(l0op::RepeatElements(x, repeats, axis, executor), out, executor);
}
