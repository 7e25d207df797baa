#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/cumsum.h"
#include "level0/dot.h"
#include "level0/math.h"
#include "level0/reduce_extremes.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using Axes = op::Named<const aclIntArray*>;

op::Shape ReducedShape(op::NamedTensor x, Axes dims, bool keep_dims) {
  op::ExpectType(x, op::kAllTypes);
  return op::ReducedShape(x->shape(), op::ReducedAxes(dims->values, x->rank(), dims.name),
                          keep_dims);
}

void ExtremeRule(op::NamedTensor x, Axes dims, bool keep_dims, op::NamedTensor out) {
  op::ExpectType(x, op::kRealTypes);
  op::ExpectElementsAlong(x, op::ReducedAxes(dims->values, x->rank(), dims.name));
  op::ExpectMovedTo(out, ReducedShape(x, dims, keep_dims), x);
}

enum class Scale : uint8_t { kLinear, kLog };

void Softmax(op::NamedTensor x, op::Named<int64_t> dim, Scale scale, op::NamedTensor out,
             aclOpExecutor* executor) {
  op::ExpectType(x, op::kFloatTypes);
  const aclIntArray* axes = executor->AllocIntArray({op::AxisArgument(dim, x->rank())});
  op::ExpectOutput(out, x->shape(), x->dtype(), op::kFloatTypes);
  if (x->num_elements() == 0) return;
  const aclTensor* wide =
      Cast(x, op::ComputeType(op::PromoteTypes(x->dtype(), out->dtype())), executor);
  const aclTensor* shifted = l0op::Sub(wide, l0op::ReduceMax(wide, axes, true, executor), executor);
  const aclTensor* powers = l0op::Exp(shifted, executor);
  const aclTensor* total = l0op::ReduceSumOp(powers, axes, true, executor);
  Assign(scale == Scale::kLog ? l0op::Sub(shifted, l0op::Log(total, executor), executor)
                              : l0op::Div(powers, total, executor),
         out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnReduceSum, "aclnn_reduce_sum.h",
                       "torch.sum(x, dims, keepDim, dtype=dtype)", (Input, x), (IntArray, dims),
                       (Bool, keepDim), (Type, dtype), (Output, out)) {
  op::ExpectOutput(out, ReducedShape(x, dims, keepDim), op::TypeArgument(dtype));
  Assign(l0op::ReduceSumOp(Cast(x, out->dtype(), executor), dims, keepDim, executor), out,
         executor);
}

OPZ_STATELESS_OPERATOR(aclnnMean, "aclnn_mean.h", "torch.mean(x, dims, keepDim, dtype=dtype)",
                       (Input, x), (IntArray, dims), (Bool, keepDim), (Type, dtype),
                       (Output, out)) {
  op::ExpectOutput(out, ReducedShape(x, dims, keepDim), op::TypeArgument(dtype, op::kInexactTypes));
  Assign(l0op::ReduceMean(Cast(x, out->dtype(), executor), dims, keepDim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAmax, "aclnn_amax.h", "torch.amax", (Input, x), (IntArray, dims),
                       (Bool, keepDim), (Output, out)) {
  ExtremeRule(x, dims, keepDim, out);
  Assign(l0op::ReduceMax(x, dims, keepDim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAmin, "aclnn_amin.h", "torch.amin", (Input, x), (IntArray, dims),
                       (Bool, keepDim), (Output, out)) {
  ExtremeRule(x, dims, keepDim, out);
  Assign(l0op::ReduceMin(x, dims, keepDim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnArgMax, "aclnn_argmax.h", "torch.argmax, into int32 or int64",
                       (Input, x), (Int, dim), (Bool, keepDim), (Output, out)) {
  op::ExpectType(x, op::kRealTypes);
  const int axis = op::AxisArgument(dim, x->rank());
  op::ExpectElementsAlong(x, 1U << axis);
  op::ExpectPositions(out, op::ReducedShape(x->shape(), 1U << axis, keepDim),
                      op::LengthAlong(x->shape(), axis));
  Assign(l0op::ArgMax(x, dim, keepDim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnDot, "aclnn_dot.h", "torch.dot", (Input, x), (Input, y),
                       (Output, out)) {
  op::ExpectType(x, op::kNumberTypes);
  op::ExpectRank(x, 1, 1);
  op::ExpectInput(y, x->shape(), x->dtype());
  op::ExpectMovedTo(out, {}, x);
  Assign(l0op::Dot(x, y, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnCumsum, "aclnn_cumsum.h", "torch.cumsum(x, dim, dtype=dtype)",
                       (Input, x), (Int, dim), (Type, dtype), (Output, out)) {
  op::ExpectType(x, op::kAllTypes);
  op::AxisArgument(dim, x->rank());
  op::ExpectOutput(out, x->shape(), op::TypeArgument(dtype));
  Assign(l0op::Cumsum(Cast(x, out->dtype(), executor), dim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSoftmax, "aclnn_softmax.h", "torch.softmax", (Input, x), (Int, dim),
                       (Output, out)) {
  Softmax(x, dim, Scale::kLinear, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLogSoftmax, "aclnn_logsoftmax.h", "torch.log_softmax", (Input, x),
                       (Int, dim), (Output, out)) {
  Softmax(x, dim, Scale::kLog, out, executor);
}
