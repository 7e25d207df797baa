// The ops that give the same elements another shape.
#include "aclnn_kernels/lowering.h"
#include "level0/broadcast_to.h"
#include "level0/shape_op.h"
#include "level0/squeeze.h"
#include "level0/tensor_move.h"
#include "level0/unsqueeze.h"

namespace l0op {
namespace {

const op::Op kSqueezeNd("SqueezeNd", op::kAllTypes, {.aliases = true});
const op::Op kUnsqueezeNd("UnsqueezeNd", op::kAllTypes, {.aliases = true});
const op::Op kShapeOp("Shape_op", op::kAllTypes, {.aliases = true, .takes_blocked = true});
const op::Op kBroadcastTo("BroadcastTo", op::kAllTypes);
const op::Op kTensorMove("TensorMove", op::kAllTypes, {.aliases = true, .takes_blocked = true});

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

Value Broadcasted(Recorder& recorder, const aclTensor* x, std::span<const int64_t> lengths) {
  const op::Shape shape = DimsOf(lengths, "shape");
  op::NumElements(shape);
  op::Shape common;
  Require(op::BroadcastShapes(x->shape(), shape, common) && common == shape, "shape is ", shape,
          ", to which x of shape ", x->shape(), " does not broadcast");
  return recorder.graph().Broadcast(recorder.Read(x), shape);
}

}  // namespace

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

const aclTensor* BroadcastTo(const aclTensor* x, const aclTensor* y, const aclTensor* shape,
                             aclOpExecutor* executor) {
  return Record(
      kBroadcastTo, executor, {{"x", x}, {"y", y, kDestination}, {"shape", shape, kTensor}},
      [&](Recorder& recorder, Graph&) {
        return WriteExactly(recorder, {y, "y"},
                            Broadcasted(recorder, x, recorder.ConstantIntegers(shape, "shape")));
      });
}

const aclTensor* BroadcastTo(const aclTensor* x, const aclIntArray* shape,
                             aclOpExecutor* executor) {
  return Record(kBroadcastTo, executor, {{"x", x}, {"shape", shape}},
                [&](Recorder& recorder, Graph&) {
                  return recorder.Result(Broadcasted(recorder, x, shape->values), x);
                });
}

const aclTensor* TensorMove(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  return Record(kTensorMove, executor, {{"x", x}, {"y", y, kDestination}},
                [&](Recorder& recorder, Graph&) {
                  Require(IsDense(y), "y is not dense: it has strides ", y->strides());
                  Require(x->num_elements() == y->num_elements(), "y has ", y->num_elements(),
                          " elements, but x has ", x->num_elements());
                  return WriteAsStored(recorder, x, y);
                });
}

}  // namespace l0op
