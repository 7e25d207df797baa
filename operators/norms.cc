// Normalisations, each a few passes over a row that the planner fuses. Statistics are written
// first: where one cannot join the kernel, it then reads x before an output in place changes it.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/view.h"
#include "level0/add.h"
#include "level0/math.h"
#include "level0/moments.h"
#include "level0/mul.h"
#include "level0/pointwise.h"
#include "level0/reduce_extremes.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using l0op::Mul;
using l0op::View;
using op::DataType;
using op::NamedTensor;

DataType WideType(NamedTensor x, NamedTensor out) {
  return op::ComputeType(op::PromoteTypes(x->dtype(), out->dtype()));
}

void ExpectFloats(NamedTensor out, const op::Shape& shape, DataType dtype) {
  op::ExpectOutput(out, shape, dtype, op::kFloatTypes);
}

void ExpectStatistic(NamedTensor out, const op::Shape& shape, DataType x) {
  if (out != nullptr) ExpectFloats(out, shape, op::ComputeType(x));
}

// Unless it was left out.
void ExpectFloatInput(NamedTensor tensor, const op::Shape& shape) {
  if (tensor == nullptr) return;
  op::ExpectType(tensor, op::kFloatTypes);
  op::ExpectInput(tensor, shape, tensor->dtype());
}

// A tensor seen as rows, which run along its last axes.
class Rows {
 public:
  Rows(const op::Shape& shape, int row_axes, DataType wide, aclOpExecutor* executor)
      : shape_(shape), statistic_shape_(shape), wide_(wide), executor_(executor) {
    op::Dims axes = op::Dims::Filled(row_axes, 0);
    std::iota(axes.begin(), axes.end(), shape.size() - row_axes);
    std::fill(statistic_shape_.end() - row_axes, statistic_shape_.end(), 1);
    axes_ = executor->AllocIntArray(axes);
  }

  const op::Shape& statistic_shape() const { return statistic_shape_; }

  const aclTensor* Widened(const aclTensor* x) const { return Cast(x, wide_, executor_); }
  const aclTensor* Mean(const aclTensor* x) const {
    return l0op::ReduceMean(x, axes_, true, executor_);
  }
  const aclTensor* Sum(const aclTensor* x) const {
    return l0op::ReduceSumOp(x, axes_, true, executor_);
  }
  const aclTensor* Max(const aclTensor* x) const {
    return l0op::ReduceMax(x, axes_, true, executor_);
  }
  l0op::MomentResults Moments(const aclTensor* x) const {
    return l0op::Moments(x, axes_, executor_);
  }
  // 1 / sqrt(square + eps).
  const aclTensor* InverseRoot(const aclTensor* square, double eps) const {
    square = l0op::Add(square, executor_->ConvertToTensor(eps, wide_), executor_);
    return l0op::Div(executor_->ConvertToTensor(1, wide_), l0op::Sqrt(square, executor_),
                     executor_);
  }
  const aclTensor* InverseRms(const aclTensor* x, double eps) const {
    return InverseRoot(Mean(Mul(x, x, executor_)), eps);
  }

  // x * rstd * weight + bias, where the last two may be null.
  const aclTensor* Scaled(const aclTensor* x, const aclTensor* rstd, const aclTensor* weight,
                          const aclTensor* bias) const {
    const aclTensor* y = Mul(x, rstd, executor_);
    if (weight != nullptr) y = Mul(y, Widened(weight), executor_);
    return bias == nullptr ? y : l0op::Add(y, Widened(bias), executor_);
  }

  // Writes through a view of the rows' own shape, so that the write joins their kernel.
  void Write(const aclTensor* value, const aclTensor* out) const {
    Assign(value, View(out, shape_, executor_), executor_);
  }
  void WriteStatistic(const aclTensor* value, const aclTensor* out) const {
    if (out != nullptr) Assign(value, out, executor_);
  }

 private:
  op::Shape shape_;
  op::Shape statistic_shape_;
  DataType wide_;
  const aclIntArray* axes_;
  aclOpExecutor* executor_;
};

// The rows of `x` that have the shape `row`, for a result of x's shape in `out`.
Rows RowsShaped(std::span<const int64_t> row, const char* name, NamedTensor x, NamedTensor out,
                aclOpExecutor* executor) {
  op::ExpectType(x, op::kFloatTypes);
  op::Require(!row.empty() && std::ssize(row) <= x->rank() &&
                  std::equal(row.begin(), row.end(), x->shape().end() - row.size()),
              name, " gives rows of shape ", op::ListOf{row}, ", but ", x.name, " has shape ",
              x->shape());
  ExpectFloats(out, x->shape(), x->dtype());
  return {x->shape(), static_cast<int>(row.size()), WideType(x, out), executor};
}

struct Standardization {
  const aclTensor* weight;
  const aclTensor* bias;
  double eps;
  const aclTensor* out;
  const aclTensor* mean_out;
  const aclTensor* rstd_out;
};

void Standardize(const Rows& rows, const aclTensor* x, const Standardization& how) {
  const auto [mean, variance, centred] = rows.Moments(rows.Widened(x));
  const aclTensor* rstd = rows.InverseRoot(variance, how.eps);
  const aclTensor* y = rows.Scaled(centred, rstd, how.weight, how.bias);
  rows.WriteStatistic(mean, how.mean_out);
  rows.WriteStatistic(rstd, how.rstd_out);
  rows.Write(y, how.out);
}

Rows RmsRule(NamedTensor x, NamedTensor gamma, NamedTensor out, NamedTensor rstd_out,
             aclOpExecutor* executor) {
  op::ExpectType(gamma, op::kFloatTypes);
  const Rows rows = RowsShaped(gamma->shape(), gamma.name, x, out, executor);
  ExpectStatistic(rstd_out, rows.statistic_shape(), x->dtype());
  return rows;
}

// Writes rstd, and returns the result.
const aclTensor* RmsNormalized(const Rows& rows, const aclTensor* x, const aclTensor* gamma,
                               double eps, const aclTensor* rstd_out) {
  const aclTensor* wide = rows.Widened(x);
  const aclTensor* rstd = rows.InverseRms(wide, eps);
  const aclTensor* y = rows.Scaled(wide, rstd, gamma, nullptr);
  rows.WriteStatistic(rstd, rstd_out);
  return y;
}

const aclTensor* VectorNorm(const aclTensor* x, DataType wide, double p, const aclIntArray* dims,
                            bool keep_dims, aclOpExecutor* executor) {
  const auto sum = [&](const aclTensor* terms) {
    return l0op::ReduceSumOp(terms, dims, keep_dims, executor);
  };
  const auto number = [&](double value) { return executor->ConvertToTensor(value, wide); };
  x = Cast(x, wide, executor);
  if (p == 2) return l0op::Sqrt(sum(Mul(x, x, executor)), executor);
  if (p == 0) return sum(Cast(l0op::NotEqual(x, number(0), executor), wide, executor));
  const aclTensor* magnitudes = l0op::Abs(x, executor);
  if (p == 1) return sum(magnitudes);
  if (std::isinf(p)) {
    return (p > 0 ? l0op::ReduceMax : l0op::ReduceMin)(magnitudes, dims, keep_dims, executor);
  }
  return l0op::Pow(sum(l0op::Pow(magnitudes, number(p), executor)), number(1 / p), executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnLayerNorm, "aclnn_layer_norm.h", "torch.native_layer_norm", (Input, x),
                       (IntArray, normalizedShape), (OptionalInput, weight), (OptionalInput, bias),
                       (Double, eps), (Output, out), (OptionalOutput, meanOut),
                       (OptionalOutput, rstdOut)) {
  const Rows rows = RowsShaped(normalizedShape->values, normalizedShape.name, x, out, executor);
  ExpectFloatInput(weight, op::Shape(normalizedShape->values));
  ExpectFloatInput(bias, op::Shape(normalizedShape->values));
  ExpectStatistic(meanOut, rows.statistic_shape(), x->dtype());
  ExpectStatistic(rstdOut, rows.statistic_shape(), x->dtype());
  Standardize(rows, x, {weight, bias, eps, out, meanOut, rstdOut});
}

OPZ_STATELESS_OPERATOR(aclnnGroupNorm, "aclnn_group_norm.h", "torch.native_group_norm", (Input, x),
                       (OptionalInput, weight), (OptionalInput, bias), (Int, batch),
                       (Int, channels), (Int, spatialSize), (Int, groups), (Double, eps),
                       (Output, out), (UnalignedOutput, meanOut), (UnalignedOutput, rstdOut)) {
  op::ExpectType(x, op::kFloatTypes);
  op::ExpectRank(x, 2, op::kMaxRank - 1);
  op::Shape grouped = x->shape();
  op::Require(grouped[0] == batch && grouped[1] == channels &&
                  op::NumElements(op::Shape(std::span(grouped).subspan(2))) == spatialSize,
              "x has shape ", grouped, ", but batch is ", batch.value, ", channels ",
              channels.value, " and spatialSize ", spatialSize.value);
  op::Require(groups > 0 && channels % groups == 0, "groups is ", groups.value,
              ", which does not divide ", channels.value, " channels");
  ExpectFloatInput(weight, {channels});
  ExpectFloatInput(bias, {channels});
  ExpectFloats(out, x->shape(), x->dtype());
  ExpectStatistic(meanOut, {batch, groups}, x->dtype());
  ExpectStatistic(rstdOut, {batch, groups}, x->dtype());

  grouped[1] /= groups;
  grouped.insert(1, groups);
  op::Shape by_channel = op::Shape::Filled(x->rank(), 1);
  std::copy_n(&grouped[1], 2, by_channel.begin());
  const auto each_channel = [&](const aclTensor* tensor) {
    return tensor == nullptr ? nullptr : View(tensor, by_channel, executor);
  };
  Standardize({grouped, x->rank() - 1, WideType(x, out), executor}, View(x, grouped, executor),
              {each_channel(weight), each_channel(bias), eps, out, meanOut, rstdOut});
}

OPZ_STATELESS_OPERATOR(aclnnRmsNorm, "aclnn_rms_norm.h",
                       "torch.nn.functional.rms_norm(x, gamma.shape, gamma, eps), and rstdOut = 1 "
                       "/ sqrt(mean(x ** 2) + eps)",
                       (Input, x), (Input, gamma), (Double, eps), (Output, out),
                       (OptionalOutput, rstdOut)) {
  const Rows rows = RmsRule(x, gamma, out, rstdOut, executor);
  rows.Write(RmsNormalized(rows, x, gamma, eps, rstdOut), out);
}

OPZ_STATELESS_OPERATOR(aclnnAddRmsNorm, "aclnn_add_rms_norm.h",
                       "sumOut = x1 + x2, and then aclnnRmsNorm of sumOut", (Input, x1),
                       (Input, x2), (Input, gamma), (Double, eps), (Output, out),
                       (OptionalOutput, rstdOut), (Output, sumOut)) {
  op::ExpectType(x1, op::kFloatTypes);
  op::ExpectType(x2, op::kFloatTypes);
  const auto [a, b] = l0op::Promoted(sumOut, executor, x1, x2);
  op::ExpectType(sumOut, op::kFloatTypes);
  // Only its shape and dtype count: those of the sum, which no intermediate has on every flavor.
  const aclTensor* like_sum = executor->AllocTensor(op::BroadcastShape({x1, x2}), sumOut->dtype());
  const Rows rows = RmsRule({like_sum, sumOut.name}, gamma, out, rstdOut, executor);
  const aclTensor* sum = Cast(l0op::Add(a, b, executor), sumOut->dtype(), executor);
  const aclTensor* y = RmsNormalized(rows, sum, gamma, eps, rstdOut);
  rows.Write(sum, sumOut);
  rows.Write(y, out);
}

OPZ_STATELESS_OPERATOR(aclnnNorm, "aclnn_norm.h", "torch.linalg.vector_norm(x, p, dims, keepDim)",
                       (Input, x), (Scalar, p), (IntArray, dims), (Bool, keepDim), (Output, out)) {
  op::ExpectType(x, op::kFloatTypes);
  op::Require(op::kRealTypes.Contains(p->dtype()), "p is ", *p, ", but must be real");
  const double order = p->ToDouble();
  const op::AxisSet axes = op::ReducedAxes(dims->values, x->rank(), dims.name);
  if (order < 0 || std::isinf(order)) op::ExpectElementsAlong(x, axes);
  ExpectFloats(out, op::ReducedShape(x->shape(), axes, keepDim), x->dtype());
  Assign(VectorNorm(x, WideType(x, out), order, dims, keepDim, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSoftmaxCrossEntropyWithLogits,
                       "aclnn_softmax_cross_entropy_with_logits.h",
                       "along the last axis, lossOut = -sum(labels * log_softmax(logits)) and "
                       "gradOut = softmax(logits) - labels",
                       (Input, logits), (Input, labels), (Output, lossOut), (Output, gradOut)) {
  op::ExpectRank(logits, 1, op::kMaxRank);
  op::ExpectElementsAlong(logits, 1U << (logits->rank() - 1));
  ExpectFloatInput(labels, logits->shape());
  const Rows rows =
      RowsShaped(std::span(logits->shape()).last(1), logits.name, logits, gradOut, executor);
  op::Shape loss_shape = logits->shape();
  loss_shape.erase(logits->rank() - 1);
  ExpectFloats(lossOut, loss_shape, logits->dtype());

  const aclTensor* wide = rows.Widened(logits);
  const aclTensor* weights = rows.Widened(labels);
  const aclTensor* shifted = l0op::Sub(wide, rows.Max(wide), executor);
  const aclTensor* powers = l0op::Exp(shifted, executor);
  const aclTensor* total = rows.Sum(powers);
  const aclTensor* surprise = l0op::Sub(l0op::Log(total, executor), shifted, executor);
  const aclTensor* gradient = l0op::Sub(l0op::Div(powers, total, executor), weights, executor);
  rows.WriteStatistic(rows.Sum(Mul(weights, surprise, executor)), lossOut);
  rows.Write(gradient, gradOut);
}
