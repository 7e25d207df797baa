#include <algorithm>
#include <optional>

#include "aclnn_kernels/as_strided.h"
#include "aclnn_kernels/lowering.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/view.h"

namespace l0op {
namespace {

const op::Op kReshape("Reshape", op::kAllTypes, {.aliases = true});
const op::Op kView("View", op::kAllTypes, {.aliases = true});
const op::Op kNarrow("Narrow", op::kAllTypes, {.aliases = true});
const op::Op kAsStrided("AsStrided", op::kAllTypes, {.aliases = true});

// How far the last element lies from the first.
int64_t ReachOf(const op::Shape& shape, const op::Strides& strides) {
  int64_t reach = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    int64_t step = 0;
    Require(shape[axis] > 0 && (strides[axis] >= 0 || shape[axis] == 1) &&
                !__builtin_mul_overflow(shape[axis] - 1, strides[axis], &step) &&
                !__builtin_add_overflow(reach, step, &reach),
            "shape ", shape, " with strides ", strides, " is empty, runs backwards or overflows");
  }
  return reach;
}

op::Shape InferShape(const aclTensor* x, const op::Shape& given) {
  op::Shape shape = given;
  if (int64_t* unknown = std::ranges::find(shape, -1); unknown != shape.end()) {
    *unknown = 1;
    Require(std::ranges::count(shape, -1) == 0, "shape ", given, " has more than one -1");
    const int64_t known = op::NumElements(shape);
    Require(known != 0, "shape ", given, " has -1 beside a length of 0");
    *unknown = x->num_elements() / known;
  }
  Require(op::NumElements(shape) == x->num_elements(), "shape ", given, " does not fit the ",
          x->num_elements(), " elements of x");
  return shape;
}

const aclTensor* Reshaped(Recorder& recorder, const aclTensor* x, const op::Shape& given) {
  const op::Shape shape = InferShape(x, given);
  if (IsDense(x)) return recorder.View(x, {shape, op::DenseStrides(shape), x->offset()});
  return recorder.Result(recorder.graph().Reshape(recorder.Read(x), shape), x);
}

}  // namespace

const aclTensor* Reshape(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor) {
  return Record(kReshape, executor, {{"x", x}},
                [&](Recorder& recorder, Graph&) { return Reshaped(recorder, x, shape); });
}

const aclTensor* Reshape(const aclTensor* x, const aclIntArray* shape, aclOpExecutor* executor) {
  return Record(kReshape, executor, {{"x", x}, {"shape", shape}}, [&](Recorder& recorder, Graph&) {
    return Reshaped(recorder, x, DimsOf(shape->values, "shape"));
  });
}

const aclTensor* View(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor) {
  return Record(kView, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    const std::optional<Layout> layout = opzero::ReshapeLayout(LayoutOf(x), InferShape(x, shape));
    if (!layout) {
      op::Fail("shape ", shape, " is no view of x, which has shape ", x->shape(), " and strides ",
               x->strides());
    }
    return recorder.View(x, *layout);
  });
}

const aclTensor* Narrow(const aclTensor* x, int64_t axis, int64_t start, int64_t length,
                        aclOpExecutor* executor) {
  return Record(kNarrow, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    const int along = op::NormalizeAxis(axis, x->rank(), "axis");
    Layout layout = LayoutOf(x);
    Require(start >= 0 && length >= 0 && start <= layout.shape[along] - length, "start ", start,
            " and length ", length, " leave an axis of length ", layout.shape[along]);
    layout.shape[along] = length;
    if (op::NumElements(layout.shape) > 0) layout.offset += start * layout.strides[along];
    return recorder.View(x, layout);
  });
}

const aclTensor* AsStrided(const aclTensor* x, const op::Shape& shape, const op::Strides& strides,
                           aclOpExecutor* executor) {
  return Record(kAsStrided, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    PerAxis(strides, shape.size(), "strides");
    Require(ReachOf(shape, strides) <= ReachOf(x->shape(), x->strides()), "shape ", shape,
            " with strides ", strides, " reaches past the last element of x");
    return recorder.View(x, {shape, strides, x->offset()});
  });
}

}  // namespace l0op
