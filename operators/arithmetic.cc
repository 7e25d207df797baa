#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/add.h"
#include "level0/axpy.h"
#include "level0/math.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/pointwise.h"
#include "operators/elementwise_rules.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using l0op::Promoted;
using op::DataType;
using op::Expr;
using op::NamedTensor;
using opzero::ResultTypeWithScalar;
using NamedScalar = op::Named<const aclScalar*>;
using Binary = const aclTensor* (*)(const aclTensor*, const aclTensor*, aclOpExecutor*);

// x + alpha * y or x - alpha * y.
struct Sum {
  const aclTensor* operator()(const aclTensor* x, const aclTensor* y, const op::Scalar& alpha,
                              aclOpExecutor* executor) const {
    return alpha.IsOne() ? plain(x, y, executor) : scaled(x, y, alpha, executor);
  }

  Binary plain;
  decltype(&l0op::AddScaled) scaled;
  op::DataTypeSet dtypes;
};

constexpr Sum kAdd = {l0op::Add, l0op::AddScaled, op::kAllTypes};
constexpr Sum kSub = {l0op::Sub, l0op::SubScaled, op::kNumberTypes};

const op::Elementwise kAddcmul("Addcmul", [](const Expr& x, const Expr& a, const Expr& b,
                                             const op::Param& value) { return x + value * a * b; });
const op::Elementwise kAddcdiv("Addcdiv", [](const Expr& x, const Expr& a, const Expr& b,
                                             const op::Param& value) { return x + value * a / b; });

void Combine(const Sum& sum, NamedTensor x, NamedTensor y, NamedScalar alpha, NamedTensor out,
             aclOpExecutor* executor) {
  op::ExpectType(x, sum.dtypes);
  op::ExpectType(y, sum.dtypes);
  const auto [a, b] = Promoted(out, executor, x, y);
  Assign(sum(a, b, op::FactorArgument(alpha, op::ResultType({x, y})), executor), out, executor);
}

void Combine(const Sum& sum, NamedTensor x, NamedScalar y, NamedScalar alpha, NamedTensor out,
             aclOpExecutor* executor) {
  const DataType dtype = ResultTypeWithScalar(x, y, sum.dtypes);
  op::ExpectOutputHolds(out, x->shape(), dtype);
  const aclTensor* term = executor->ConvertToTensor(*y, op::ComputeType(dtype));
  const aclTensor* result =
      sum(Cast(x, dtype, executor), term, op::FactorArgument(alpha, dtype), executor);
  Assign(Cast(result, dtype, executor), out, executor);
}

// A product or quotient. As in PyTorch, a y of rank 0 keeps its precision beside 16-bit floats.
void Scale(Binary by, const aclTensor* x, const aclTensor* y, DataType dtype, const aclTensor* out,
           aclOpExecutor* executor) {
  const aclTensor* factor = Cast(y, y->rank() == 0 ? op::ComputeType(dtype) : dtype, executor);
  Assign(Cast(by(Cast(x, dtype, executor), factor, executor), dtype, executor), out, executor);
}

void Multiply(NamedTensor x, NamedTensor y, NamedTensor out, aclOpExecutor* executor) {
  Scale(l0op::Mul, x, y, op::PointwiseRule(out, {x, y}), out, executor);
}

void Multiply(NamedTensor x, NamedScalar y, NamedTensor out, aclOpExecutor* executor) {
  const DataType dtype = ResultTypeWithScalar(x, y, op::kAllTypes);
  op::ExpectOutputHolds(out, x->shape(), dtype);
  Assign(l0op::Scale(Cast(x, dtype, executor), *y, executor), out, executor);
}

void Divide(NamedTensor x, NamedTensor y, NamedTensor out, aclOpExecutor* executor) {
  const DataType dtype = opzero::Inexact(op::PromotedFor(out, {x, y}));
  op::ExpectOutputHolds(out, op::BroadcastShape({x, y}), dtype);
  Scale(l0op::Div, x, y, dtype, out, executor);
}

void Divide(NamedTensor x, NamedScalar y, NamedTensor out, aclOpExecutor* executor) {
  const DataType dtype = opzero::Inexact(ResultTypeWithScalar(x, y, op::kAllTypes));
  op::ExpectOutputHolds(out, x->shape(), dtype);
  Scale(l0op::Div, x, executor->ConvertToTensor(*y, op::ComputeType(dtype)), dtype, out, executor);
}

void AddTerm(const op::Elementwise& formula, NamedTensor x, NamedTensor a, NamedTensor b,
             NamedScalar value, NamedTensor out, aclOpExecutor* executor) {
  const DataType dtype = op::ResultType({x, a, b});
  opzero::ExpectNumberResult(x, dtype);
  const op::Scalar factor = op::FactorArgument(value, dtype);
  Assign(formula.Call(executor, Promoted(out, executor, x, a, b), {&factor, 1}), out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnAdd, "aclnn_add.h", "torch.add(x, y, alpha=alpha)", (Input, x),
                       (Input, y), (Scalar, alpha), (Output, out)) {
  Combine(kAdd, x, y, alpha, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceAdd, "aclnn_add.h", "x.add_(y, alpha=alpha)", (InOut, x),
                       (Input, y), (Scalar, alpha)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Combine(kAdd, x, y, alpha, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAdds, "aclnn_add.h", "torch.add(x, y, alpha=alpha), for a scalar y",
                       (Input, x), (Scalar, y), (Scalar, alpha), (Output, out)) {
  Combine(kAdd, x, y, alpha, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceAdds, "aclnn_add.h", "x.add_(y, alpha=alpha), for a scalar y",
                       (InOut, x), (Scalar, y), (Scalar, alpha)) {
  Combine(kAdd, x, y, alpha, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSub, "aclnn_sub.h", "torch.sub(x, y, alpha=alpha)", (Input, x),
                       (Input, y), (Scalar, alpha), (Output, out)) {
  Combine(kSub, x, y, alpha, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceSub, "aclnn_sub.h", "x.sub_(y, alpha=alpha)", (InOut, x),
                       (Input, y), (Scalar, alpha)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Combine(kSub, x, y, alpha, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSubs, "aclnn_sub.h", "torch.sub(x, y, alpha=alpha), for a scalar y",
                       (Input, x), (Scalar, y), (Scalar, alpha), (Output, out)) {
  Combine(kSub, x, y, alpha, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceSubs, "aclnn_sub.h", "x.sub_(y, alpha=alpha), for a scalar y",
                       (InOut, x), (Scalar, y), (Scalar, alpha)) {
  Combine(kSub, x, y, alpha, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMul, "aclnn_mul.h", "torch.mul", (Input, x), (Input, y),
                       (Output, out)) {
  Multiply(x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceMul, "aclnn_mul.h", "x.mul_(y)", (InOut, x), (Input, y)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Multiply(x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMuls, "aclnn_mul.h", "torch.mul, for a scalar y", (Input, x),
                       (Scalar, y), (Output, out)) {
  Multiply(x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceMuls, "aclnn_mul.h", "x.mul_(y), for a scalar y", (InOut, x),
                       (Scalar, y)) {
  Multiply(x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnDiv, "aclnn_div.h", "torch.div", (Input, x), (Input, y),
                       (Output, out)) {
  Divide(x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceDiv, "aclnn_div.h", "x.div_(y)", (InOut, x), (Input, y)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Divide(x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnDivs, "aclnn_div.h", "torch.div, for a scalar y", (Input, x),
                       (Scalar, y), (Output, out)) {
  Divide(x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceDivs, "aclnn_div.h", "x.div_(y), for a scalar y", (InOut, x),
                       (Scalar, y)) {
  Divide(x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAddcmul, "aclnn_addcmul.h", "torch.addcmul: x + value * a * b",
                       (Input, x), (Input, a), (Input, b), (Scalar, value), (Output, out)) {
  AddTerm(kAddcmul, x, a, b, value, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAddcdiv, "aclnn_addcdiv.h", "torch.addcdiv: x + value * a / b",
                       (Input, x), (Input, a), (Input, b), (Scalar, value), (Output, out)) {
  // As in PyTorch, which does not choose between the two ways of dividing integers.
  if (!op::kInexactTypes.Contains(a->dtype())) op::ExpectType(b, op::kInexactTypes);
  AddTerm(kAddcdiv, x, a, b, value, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplacePowTensorTensor, "aclnn_pow_tensor_tensor.h", "x.pow_(exponent)",
                       (InOut, x), (Input, exponent)) {
  op::ExpectType(x, opzero::kRealNumberTypes);
  op::ExpectBroadcastsTo(exponent, x->shape());
  const auto [base, power] = Promoted(x, executor, x, exponent);
  Assign(l0op::Pow(base, power, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnPowScalarTensor, "aclnn_pow.h", "torch.pow, for a scalar base",
                       (Scalar, base), (Input, exponent), (Output, out)) {
  const DataType dtype = ResultTypeWithScalar(exponent, base, op::kRealTypes);
  opzero::ExpectNumberResult(exponent, dtype);
  op::ExpectOutputHolds(out, exponent->shape(), dtype);
  const aclTensor* precise = executor->ConvertToTensor(*base, op::ComputeType(dtype));
  const aclTensor* power = l0op::Pow(precise, Cast(exponent, dtype, executor), executor);
  Assign(Cast(power, dtype, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMaximum, "aclnn_maximum.h", "torch.maximum", (Input, x), (Input, y),
                       (Output, out)) {
  op::ExpectType(x, op::kRealTypes);
  op::ExpectType(y, op::kRealTypes);
  const auto [a, b] = Promoted(out, executor, x, y);
  Assign(l0op::Maximum(a, b, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMinimum, "aclnn_minimum.h", "torch.minimum", (Input, x), (Input, y),
                       (Output, out)) {
  op::ExpectType(x, op::kRealTypes);
  op::ExpectType(y, op::kRealTypes);
  const auto [a, b] = Promoted(out, executor, x, y);
  Assign(l0op::Minimum(a, b, executor), out, executor);
}
