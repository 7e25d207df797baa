#include "level0/formulas.h"

#include <cmath>

#include "absl/container/inlined_vector.h"
#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/rearrange.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "aclnn_kernels/view.h"
#include "level0/add.h"
#include "level0/axpy.h"
#include "level0/broadcast_to.h"
#include "level0/gather_elements.h"
#include "level0/gather_v2.h"
#include "level0/math.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "level0/moments.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/reduce_extremes.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"
#include "level0/relu.h"
#include "level0/unsqueeze.h"
#include "opdev/recording/recorder.h"

// Lower, for a function that has overloads.
#define OPZ_LOWER(name, ...) \
  Lower([](const auto&... arguments) { return l0op::name(arguments...); }, __VA_ARGS__)

namespace op {
namespace {

using Binary = const aclTensor* (*)(const aclTensor*, const aclTensor*, aclOpExecutor*);
using Reduction = const aclTensor* (*)(const aclTensor*, const aclIntArray*, bool, aclOpExecutor*);

// Two operands that broadcast, and the dtype of their result.
struct OperandPair {
  OperandPair(const Operand& a, const Operand& b) : dtype(ResultType(a, b)) {
    executor = (a.tensor() != nullptr ? a : b).tensor()->executor();
    if (!a.number() && !b.number()) BroadcastShape({*a.tensor(), *b.tensor()});
  }

  Tensor Rounded(const Operand& x) const { return x.As(dtype, executor); }
  // As in PyTorch, a number keeps its precision beside 16-bit floats.
  Tensor Precise(const Operand& x) const {
    return x.As(x.number() ? ComputeType(dtype) : dtype, executor);
  }
  // And so does a factor or a divisor of rank 0.
  Tensor Factor(const Operand& x) const {
    return x.As(x.number() || x.tensor()->rank() == 0 ? ComputeType(dtype) : dtype, executor);
  }

  DataType dtype;
  aclOpExecutor* executor;
};

Tensor ScaledSum(Binary plain, decltype(&l0op::AddScaled) scaled, const Operand& a,
                 const Operand& b, const Scalar& alpha) {
  const OperandPair pair(a, b);
  const Tensor first = pair.Precise(a);
  const Tensor second = pair.Precise(b);
  return Cast(alpha.IsOne() ? Lower(plain, first, second) : Lower(scaled, first, second, alpha),
              pair.dtype);
}

// A number takes the common dtype, so that a float16 0.1 equals 0.1.
Tensor InCommonType(Binary function, const Operand& a, const Operand& b) {
  const OperandPair pair(a, b);
  const Tensor first = pair.Rounded(a);
  return Lower(function, first, pair.Rounded(b));
}

const aclIntArray* ArrayOf(const Axes& axes, const Tensor& x) {
  axes.Of(x);
  return x.executor()->AllocIntArray(axes.values());
}

Tensor ExtremeOr(double of_nothing, Reduction reduction, const Tensor& x, const Axes& axes,
                 bool keep) {
  const AxisSet reduced = axes.Of(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!HasAxis(reduced, axis) || x.shape()[axis] != 0) continue;
    return Full(x, ReducedShape(x.shape(), reduced, keep), of_nothing, x.dtype());
  }
  return Lower(reduction, x, ArrayOf(axes, x), keep);
}

}  // namespace

Tensor Operand::As(DataType dtype, aclOpExecutor* executor) const {
  if (!number_) return Cast(*tensor_, dtype);
  return {executor->ConvertToTensor(*number_, dtype), executor, name_};
}

Tensor detail::HandleOf(const aclTensor* result, aclOpExecutor* executor) {
  if (result == nullptr) {
    const std::optional<Error>& error = opzero::Recorder::Of(executor).first_error();
    throw error.value_or(Error(ACLNN_ERR_PARAM_INVALID, "a call gave no tensor"));
  }
  return {result, executor};
}

Output detail::NewInferred(aclOpExecutor* executor) {
  return {
      opzero::Recorder::Of(executor).NewInferred(), executor, {ParameterKind::kOutput, "result"}};
}

Tensor detail::Map(const Elementwise& formula, std::initializer_list<Operand> arguments) {
  absl::InlinedVector<NamedTensor, ElementwiseDefinition::kMaxOperands> tensors;
  absl::InlinedVector<Scalar, ElementwiseDefinition::kMaxParameters> parameters;
  aclOpExecutor* executor = nullptr;
  for (const Operand& argument : arguments) {
    if (argument.tensor() != nullptr) executor = argument.tensor()->executor();
    if (!argument.number()) tensors.push_back(*argument.tensor());
    if (argument.tensor() == nullptr) parameters.push_back(*argument.number());
  }
  Require(!tensors.empty(), "a formula needs a tensor");
  BroadcastShape(tensors);
  DataType dtype = ResultType(tensors);
  for (const Operand& argument : arguments) {
    if (argument.tensor() != nullptr && argument.number()) {
      dtype = PromoteWithScalar(dtype, *argument.number());
    }
  }
  absl::InlinedVector<const aclTensor*, ElementwiseDefinition::kMaxOperands> operands;
  for (const Operand& argument : arguments) {
    if (argument.tensor() != nullptr) operands.push_back(argument.As(dtype, executor));
  }
  const FormulaScope scope(executor);
  return HandleOf(formula.Call(executor, operands, parameters), executor);
}

void Set(const Output& out, const Tensor& value, std::optional<DataType> dtype) {
  if (out == nullptr) return;
  Lower(l0op::Assign, value, Shaped(out, value.shape(), dtype.value_or(value.dtype())));
}

Tensor Shaped(const Output& out, const Shape& shape, DataType dtype) {
  out.Expect(shape, dtype);
  // A write in the result's own shape can join its kernel.
  if (out.shape() == shape || out.may_be_misaligned()) return out;
  return View(out, shape);
}

void Write(const Tensor& destination, const Operand& value) {
  Lower(l0op::Assign,
        value.number() ? value.As(destination.dtype(), destination.executor()) : *value.tensor(),
        destination);
}

Tensor Cast(const Tensor& x, DataType dtype) {
  if (x.number() != nullptr) return Operand(x).As(dtype, x.executor());
  return x.dtype() == dtype ? x : Lower(l0op::Cast, x, dtype).Called(x.name);
}

DataType ResultType(const Operand& a, const Operand& b) {
  Require(a.tensor() != nullptr || b.tensor() != nullptr, "neither operand is a tensor");
  if (!a.number() && !b.number()) return ResultType({*a.tensor(), *b.tensor()});
  const bool first_leads = a.tensor() != nullptr && b.number();
  const Tensor& tensor = *(first_leads ? a : b).tensor();
  ExpectType(tensor, kAllTypes);
  return PromoteWithScalar(tensor.dtype(), *(first_leads ? b : a).number());
}

DataType Inexact(DataType dtype) {
  return kInexactTypes.Contains(dtype) ? dtype : DataType::kFloat32;
}

Tensor Widened(const Tensor& x, const Output& out) {
  return Cast(x, ComputeType(PromoteTypes(x.dtype(), out.StoredType(x.dtype()))));
}

Tensor Add(const Operand& a, const Operand& b, const Scalar& alpha) {
  return ScaledSum(l0op::Add, l0op::AddScaled, a, b, alpha);
}

Tensor Sub(const Operand& a, const Operand& b, const Scalar& alpha) {
  return ScaledSum(l0op::Sub, l0op::SubScaled, a, b, alpha);
}

Tensor Multiply(const Operand& a, const Operand& b) {
  const OperandPair pair(a, b);
  if (b.number()) return Lower(l0op::Scale, pair.Rounded(a), *b.number());
  if (a.number()) return Lower(l0op::Scale, pair.Rounded(b), *a.number());
  const Tensor first = pair.Rounded(a);
  return Cast(Lower(l0op::Mul, first, pair.Factor(b)), pair.dtype);
}

Tensor Divide(const Operand& a, const Operand& b) {
  OperandPair pair(a, b);
  pair.dtype = Inexact(pair.dtype);
  const Tensor first = pair.Precise(a);
  return Cast(Lower(l0op::Div, first, pair.Factor(b)), pair.dtype);
}

Tensor Power(const Operand& base, const Operand& exponent) {
  const OperandPair pair(base, exponent);
  const Tensor first = pair.Precise(base);
  return Cast(Lower(l0op::Pow, first, pair.Precise(exponent)), pair.dtype);
}

Tensor Maximum(const Operand& a, const Operand& b) { return InCommonType(l0op::Maximum, a, b); }
Tensor Minimum(const Operand& a, const Operand& b) { return InCommonType(l0op::Minimum, a, b); }
Tensor Eq(const Operand& a, const Operand& b) { return InCommonType(l0op::Equal, a, b); }
Tensor Ne(const Operand& a, const Operand& b) { return InCommonType(l0op::NotEqual, a, b); }
Tensor Lt(const Operand& a, const Operand& b) { return InCommonType(l0op::Less, a, b); }
Tensor Le(const Operand& a, const Operand& b) { return InCommonType(l0op::LessEqual, a, b); }

Tensor Where(const Tensor& condition, const Operand& a, const Operand& b) {
  const OperandPair pair(a, b);
  const Tensor mask = Cast(condition, DataType::kBool);
  const Tensor chosen = pair.Rounded(a);
  const Tensor otherwise = pair.Rounded(b);
  BroadcastShape({mask, chosen, otherwise});
  return Lower(l0op::Select, mask, chosen, otherwise);
}

Tensor operator-(const Tensor& x) { return Lower(l0op::Neg, x); }
Tensor Abs(const Tensor& x) { return Lower(l0op::Abs, x); }
Tensor Relu(const Tensor& x) { return Lower(l0op::Relu, x); }
Tensor Exp(const Tensor& x) { return Lower(l0op::Exp, x); }
Tensor Log(const Tensor& x) { return Lower(l0op::Log, x); }
Tensor Sqrt(const Tensor& x) { return Lower(l0op::Sqrt, x); }
Tensor Sin(const Tensor& x) { return Lower(l0op::Sin, x); }
Tensor Cos(const Tensor& x) { return Lower(l0op::Cos, x); }
Tensor Tanh(const Tensor& x) { return Lower(l0op::Tanh, x); }
Tensor Erf(const Tensor& x) { return Lower(l0op::Erf, x); }

Tensor Sum(const Tensor& x, const Axes& axes, bool keep) {
  return Lower(l0op::ReduceSumOp, x, ArrayOf(axes, x), keep);
}

Tensor Mean(const Tensor& x, const Axes& axes, bool keep) {
  return OPZ_LOWER(ReduceMean, x, ArrayOf(axes, x), keep);
}

Tensor Amax(const Tensor& x, const Axes& axes, bool keep) {
  return ExtremeOr(x.dtype() == DataType::kBool ? 0 : -HUGE_VAL, l0op::ReduceMax, x, axes, keep);
}

Tensor Amin(const Tensor& x, const Axes& axes, bool keep) {
  return ExtremeOr(HUGE_VAL, l0op::ReduceMin, x, axes, keep);
}

std::array<Tensor, 3> Moments(const Tensor& x, const Axes& axes) {
  const auto moments = [](const auto&... arguments) {
    const auto [mean, variance, centred] = l0op::Moments(arguments...);
    return std::tuple(mean, variance, centred);
  };
  return Lower(moments, x, ArrayOf(axes, x));
}

Tensor View(const Tensor& x, const Shape& shape) {
  return Lower(l0op::View, x, shape).Called(x.name);
}

Tensor Narrow(const Tensor& x, int64_t axis, int64_t start, int64_t length) {
  return Lower(l0op::Narrow, x, axis, start, length);
}

Tensor Reshape(const Tensor& x, const Shape& shape) {
  return OPZ_LOWER(Reshape, x, shape).Called(x.name);
}

Tensor Unsqueeze(const Tensor& x, int64_t axis) { return OPZ_LOWER(UnsqueezeNd, x, axis); }

Tensor Permute(const Tensor& x, const Dims& order) {
  return OPZ_LOWER(Transpose, x, x.executor()->AllocIntArray(order));
}

Tensor Expand(const Tensor& x, const Shape& shape) {
  return OPZ_LOWER(BroadcastTo, x, x.executor()->AllocIntArray(shape));
}

Tensor Clone(const Tensor& x) { return Lower(l0op::Snapshot, x).Called(x.name); }

Tensor Full(const Tensor& beside, const Shape& shape, const Scalar& value, DataType dtype) {
  const Tensor one = Operand(value).As(dtype, beside.executor());
  return shape.empty() ? one : Expand(one, shape);
}

Tensor Slice(const Tensor& x, int64_t axis, int64_t start, int64_t length, int64_t step) {
  return Lower(l0op::StridedSlice, AtLeast1d(x), axis, start, length, step);
}

Tensor Take(const Tensor& x, int axis, const Tensor& index, bool wraps) {
  const Tensor source = AtLeast1d(x);
  TakenShape(source.shape(), NormalizeAxis(axis, source.rank(), "axis"), index);
  const auto take = [&](const aclTensor* self, aclOpExecutor* executor) {
    return l0op::GatherV2(self, axis, index, executor, 0, wraps);
  };
  return Lower(take, source);
}

Tensor Gather(const Tensor& x, int axis, const Tensor& index) {
  const Tensor source = AtLeast1d(x);
  const Tensor positions = AtLeast1d(index);
  ExpectIndexWithin(positions, source, NormalizeAxis(axis, source.rank(), "axis"));
  const Tensor gathered = Lower(l0op::GatherElements, source, axis, positions);
  return index.rank() == 0 ? Reshape(gathered, {}) : gathered;
}

Tensor AtLeast1d(const Tensor& x) { return x.rank() == 0 ? Reshape(x, {1}) : x; }

}  // namespace op

#undef OPZ_LOWER
