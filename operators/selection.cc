#include "operators/common.h"

namespace op {
namespace {

// Which diagonal an element of a matrix is on; those above the main one are positive.
Expr Diagonal() { return Expr::Index(-1) - Expr::Index(-2); }

// A bound that is null does not apply.
Tensor Clamp(const Tensor& x, ScalarArgument low, ScalarArgument high) {
  Require(low != nullptr || high != nullptr, "low and high are both null");
  DataType dtype = x.dtype();
  for (const ScalarArgument& bound : {low, high}) {
    if (bound != nullptr) dtype = PromoteWithScalar(dtype, *bound);
  }
  ExpectNumberResult(x, dtype);
  Tensor result = Cast(x, dtype);
  if (low != nullptr) result = Maximum(result, BoundArgument(low, dtype));
  return high == nullptr ? result : Minimum(result, BoundArgument(high, dtype));
}

}  // namespace

OPZ_STATELESS_OPERATOR((aclnnSWhere, Python("where")), "aclnn_s_where.h", "torch.where",
                       (Input, condition, kMaskTypes), (Input, x, kAllTypes), (Input, y, kAllTypes),
                       (Output, out)) {
  const auto [a, b] = PromotedTo(out, x, y);
  Set(out, Where(condition, a, b));
}

OPZ_STATELESS_OPERATOR((aclnnInplaceMaskedFillScalar, Python("masked_fill_")),
                       "aclnn_masked_fill_scalar.h", "x.masked_fill_(mask, value)",
                       (InOut, x, kAllTypes), (Input, mask, kMaskTypes), (Scalar, value)) {
  ExpectBroadcastsTo(mask, x.shape());
  Set(x, Where(mask, ElementArgument(value, x.dtype()), x));
}

OPZ_STATELESS_OPERATOR(aclnnClamp, "aclnn_clamp.h", "torch.clamp; either bound may be null",
                       (Input, x, kRealTypes), (OptionalScalar, low, kRealTypes, Sample("0")),
                       (OptionalScalar, high, kRealTypes, Sample("1")), (Output, out)) {
  Set(out, Clamp(x, low, high));
}

OPZ_STATELESS_OPERATOR(aclnnClampMin, "aclnn_clamp.h", "torch.clamp_min", (Input, x, kRealTypes),
                       (Scalar, low, kRealTypes), (Output, out)) {
  Set(out, Clamp(x, low, {nullptr, "high"}));
}

OPZ_STATELESS_OPERATOR(aclnnInplaceClampMax, "aclnn_clamp.h", "x.clamp_max_(high)",
                       (InOut, x, kRealTypes), (Scalar, high, kRealTypes)) {
  Set(x, Clamp(x, {nullptr, "low"}, high));
}

OPZ_STATELESS_OPERATOR(aclnnTril, "aclnn_tril.h", "torch.tril",
                       (Input, x, kAllTypes, Rank(2, kMaxRank)), (Int, diagonal, Default("0")),
                       (Output, out, kSameType)) {
  const auto keep = [](const Expr& v, const Expr& zero, const Param& last) {
    return Select(Diagonal() <= last, v, zero);
  };
  Set(out, Map("Tril", keep, x, Full(x, {}, 0, x.dtype()), diagonal));
}

OPZ_STATELESS_OPERATOR((aclnnTriu, InPlace(aclnnInplaceTriu)), "aclnn_triu.h", "torch.triu",
                       (Input, x, kAllTypes, Rank(2, kMaxRank)), (Int, diagonal, Default("0")),
                       (Output, out, kSameType)) {
  const auto keep = [](const Expr& v, const Expr& zero, const Param& first) {
    return Select(Diagonal() >= first, v, zero);
  };
  Set(out, Map("Triu", keep, x, Full(x, {}, 0, x.dtype()), diagonal));
}

}  // namespace op
