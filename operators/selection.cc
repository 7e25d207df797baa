#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/math.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "operators/elementwise_rules.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using op::DataType;
using op::Expr;
using Bound = op::Named<const aclScalar*>;

// Which diagonal an element of a matrix is on; those above the main one are positive.
Expr Diagonal() { return Expr::Index(-1) - Expr::Index(-2); }

const op::Elementwise kTril("Tril", [](const Expr& x, const Expr& zero, const op::Param& last) {
  return op::Select(Diagonal() <= last, x, zero);
});
const op::Elementwise kTriu("Triu", [](const Expr& x, const Expr& zero, const op::Param& first) {
  return op::Select(Diagonal() >= first, x, zero);
});

void KeepTriangle(const op::Elementwise& triangle, op::NamedTensor x, int64_t diagonal,
                  op::NamedTensor out, aclOpExecutor* executor) {
  op::ExpectRank(x, 2, op::kMaxRank);
  op::ExpectMovedTo(out, x->shape(), x);
  Assign(triangle(executor, {x, executor->ConvertToTensor(0, x->dtype())}, {diagonal}), out,
         executor);
}

// A bound that is null does not apply.
void Clamp(op::NamedTensor x, Bound low, Bound high, op::NamedTensor out, aclOpExecutor* executor) {
  op::Require(low != nullptr || high != nullptr, "low and high are both null");
  op::ExpectType(x, op::kRealTypes);
  DataType dtype = x->dtype();
  for (const Bound& bound : {low, high}) {
    if (bound != nullptr) dtype = op::PromoteWithScalar(dtype, opzero::ScalarArgument(bound));
  }
  opzero::ExpectNumberResult(x, dtype);
  op::ExpectOutputHolds(out, x->shape(), dtype);
  const auto limit = [&](Bound bound) {
    return executor->ConvertToTensor(opzero::BoundArgument(bound, dtype), dtype);
  };
  const aclTensor* result = Cast(x, dtype, executor);
  if (low != nullptr) result = l0op::Maximum(result, limit(low), executor);
  if (high != nullptr) result = l0op::Minimum(result, limit(high), executor);
  Assign(result, out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnSWhere, "aclnn_s_where.h", "torch.where", (Input, condition),
                       (Input, x), (Input, y), (Output, out)) {
  op::ExpectType(condition, op::kMaskTypes);
  const DataType dtype = op::PromotedFor(out, {x, y});
  op::ExpectOutputHolds(out, op::BroadcastShape({condition, x, y}), dtype);
  const aclTensor* mask = Cast(condition, DataType::kBool, executor);
  Assign(l0op::Select(mask, Cast(x, dtype, executor), Cast(y, dtype, executor), executor), out,
         executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceMaskedFillScalar, "aclnn_masked_fill_scalar.h",
                       "x.masked_fill_(mask, value)", (InOut, x), (Input, mask), (Scalar, value)) {
  op::ExpectType(x, op::kAllTypes);
  op::ExpectType(mask, op::kMaskTypes);
  op::ExpectBroadcastsTo(mask, x->shape());
  const aclTensor* fill =
      executor->ConvertToTensor(op::ElementArgument(value, x->dtype()), x->dtype());
  Assign(l0op::Select(Cast(mask, DataType::kBool, executor), fill, x, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnClamp, "aclnn_clamp.h", "torch.clamp; either bound may be null",
                       (Input, x), (OptionalScalar, low), (OptionalScalar, high), (Output, out)) {
  Clamp(x, low, high, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnClampMin, "aclnn_clamp.h", "torch.clamp_min", (Input, x), (Scalar, low),
                       (Output, out)) {
  Clamp(x, low, {nullptr, "high"}, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceClampMax, "aclnn_clamp.h", "x.clamp_max_(high)", (InOut, x),
                       (Scalar, high)) {
  Clamp(x, {nullptr, "low"}, high, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnTril, "aclnn_tril.h", "torch.tril", (Input, x), (Int, diagonal),
                       (Output, out)) {
  KeepTriangle(kTril, x, diagonal, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnTriu, "aclnn_triu.h", "torch.triu", (Input, x), (Int, diagonal),
                       (Output, out)) {
  KeepTriangle(kTriu, x, diagonal, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceTriu, "aclnn_triu.h", "x.triu_(diagonal)", (InOut, x),
                       (Int, diagonal)) {
  KeepTriangle(kTriu, x, diagonal, x, executor);
}
