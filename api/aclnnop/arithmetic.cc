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

namespace {

using l0op::Assign;
using l0op::Cast;
using l0op::Promoted;
using op::DataType;

const aclTensor* Sum(const aclTensor* x, const aclTensor* y, const op::Scalar& alpha,
                     aclOpExecutor* executor) {
  return alpha.IsOne() ? l0op::Add(x, y, executor) : l0op::AddScaled(x, y, alpha, executor);
}

void Add(op::NamedTensor x, op::NamedTensor y, op::Named<const aclScalar*> alpha,
         op::NamedTensor out, aclOpExecutor* executor) {
  const auto [a, b] = Promoted(out, executor, x, y);
  Assign(Sum(a, b, op::FactorArgument(alpha, op::ResultType({x, y})), executor), out, executor);
}

// The rule of an operator on a tensor and a scalar; returns the result's dtype.
DataType ScalarRule(op::NamedTensor out, op::NamedTensor x, const op::Scalar& scalar) {
  op::ExpectType(x, op::kAllTypes);
  const DataType dtype = op::PromoteWithScalar(x->dtype(), scalar);
  op::ExpectOutputHolds(out, x->shape(), dtype);
  return dtype;
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnAdd, "aclnn_add.h", "torch.add(x, y, alpha=alpha)", (Input, x),
                       (Input, y), (Scalar, alpha), (Output, out)) {
  Add(x, y, alpha, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceAdd, "aclnn_add.h", "x.add_(y, alpha=alpha)", (InOut, x),
                       (Input, y), (Scalar, alpha)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Add(x, y, alpha, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAdds, "aclnn_add.h", "torch.add(x, y, alpha=alpha), for a scalar y",
                       (Input, x), (Scalar, y), (Scalar, alpha), (Output, out)) {
  const DataType dtype = ScalarRule(out, x, *y);
  const aclTensor* addend = executor->ConvertToTensor(*y, op::ComputeType(dtype));
  const aclTensor* sum =
      Sum(Cast(x, dtype, executor), addend, op::FactorArgument(alpha, dtype), executor);
  Assign(Cast(sum, dtype, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSub, "aclnn_sub.h", "torch.sub(x, y, alpha=alpha)", (Input, x),
                       (Input, y), (Scalar, alpha), (Output, out)) {
  op::ExpectType(x, op::kNumberTypes);
  op::ExpectType(y, op::kNumberTypes);
  const auto [a, b] = Promoted(out, executor, x, y);
  const op::Scalar factor = op::FactorArgument(alpha, op::ResultType({x, y}));
  Assign(factor.IsOne() ? l0op::Sub(a, b, executor) : l0op::SubScaled(a, b, factor, executor), out,
         executor);
}

OPZ_STATELESS_OPERATOR(aclnnMul, "aclnn_mul.h", "torch.mul", (Input, x), (Input, y),
                       (Output, out)) {
  const DataType dtype = op::PointwiseRule(out, {x, y});
  // As in PyTorch, a factor of rank 0 keeps its precision beside 16-bit floats.
  const aclTensor* factor = Cast(y, y->rank() == 0 ? op::ComputeType(dtype) : dtype, executor);
  Assign(Cast(l0op::Mul(Cast(x, dtype, executor), factor, executor), dtype, executor), out,
         executor);
}

OPZ_STATELESS_OPERATOR(aclnnMuls, "aclnn_mul.h", "torch.mul, for a scalar y", (Input, x),
                       (Scalar, y), (Output, out)) {
  const DataType dtype = ScalarRule(out, x, *y);
  Assign(l0op::Scale(Cast(x, dtype, executor), *y, executor), out, executor);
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
