#include <algorithm>
#include <optional>

#include "aclnn_kernels/lowering.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/view.h"
#include "level0/shape_op.h"
#include "level0/squeeze.h"
#include "level0/unsqueeze.h"

namespace l0op {
namespace {

const op::Op kReshape("Reshape", op::kAllTypes, {.aliases = true});
const op::Op kView("View", op::kAllTypes, {.aliases = true});
const op::Op kNarrow("Narrow", op::kAllTypes, {.aliases = true});
const op::Op kSqueezeNd("SqueezeNd", op::kAllTypes, {.aliases = true});
const op::Op kUnsqueezeNd("UnsqueezeNd", op::kAllTypes, {.aliases = true});
const op::Op kShapeOp("Shape_op", op::kAllTypes, {.aliases = true, .takes_blocked = true});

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

const aclTensor* Squeezed(Recorder& recorder, const aclTensor* x, std::span<const int64_t> dims) {
  const op::AxisSet axes = op::ReducedAxes(dims, x->rank(), "dim") & opzero::UnitAxes(x->shape());
  return recorder.View(x, {op::ReducedShape(x->shape(), axes, false),
                           op::ReducedShape(x->strides(), axes, false), x->offset()});
}

const aclTensor* Unsqueezed(Recorder& recorder, const aclTensor* x, std::span<const int64_t> dims) {
  const size_t rank = x->rank() + dims.size();
  Require(rank <= op::kMaxRank, "dim ", op::ListOf{dims}, " would give rank ", rank,
          ", but the highest is ", op::kMaxRank);
  const op::AxisSet axes = op::NormalizeAxes(dims, static_cast<int>(rank), "dim");
  Layout layout = LayoutOf(x);
  for (int axis = 0; axis < static_cast<int>(rank); ++axis) {
    if (!op::HasAxis(axes, axis)) continue;
    const bool last = axis == layout.shape.size();
    const bool spans = !last && layout.shape[axis] > 1;
    layout.strides.insert(axis, spans ? layout.shape[axis] * layout.strides[axis]
                                      : (last ? 1 : layout.strides[axis]));
    layout.shape.insert(axis, 1);
  }
  return recorder.View(x, layout);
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

const aclTensor* SqueezeNd(const aclTensor* x, const aclIntArray* dim, aclOpExecutor* executor) {
  return Record(kSqueezeNd, executor, {{"x", x}, {"dim", dim}},
                [&](Recorder& recorder, Graph&) { return Squeezed(recorder, x, dim->values); });
}

const aclTensor* SqueezeNd(const aclTensor* x, int64_t dim, aclOpExecutor* executor) {
  return Record(kSqueezeNd, executor, {{"x", x}},
                [&](Recorder& recorder, Graph&) { return Squeezed(recorder, x, {&dim, 1}); });
}

const aclTensor* UnsqueezeNd(const aclTensor* x, const aclIntArray* dim, aclOpExecutor* executor) {
  return Record(kUnsqueezeNd, executor, {{"x", x}, {"dim", dim}},
                [&](Recorder& recorder, Graph&) { return Unsqueezed(recorder, x, dim->values); });
}

const aclTensor* UnsqueezeNd(const aclTensor* x, int64_t dim, aclOpExecutor* executor) {
  return Record(kUnsqueezeNd, executor, {{"x", x}},
                [&](Recorder& recorder, Graph&) { return Unsqueezed(recorder, x, {&dim, 1}); });
}

const aclTensor* Shape_op(const aclTensor* x, aclOpExecutor* executor) {
  return kShapeOp.Record(executor, {{"x", x}}, [&] { return executor->MakeConstant(x->shape()); });
}

}  // namespace l0op
