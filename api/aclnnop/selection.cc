#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/math.h"

using l0op::Assign;
using l0op::Cast;
using op::DataType;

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
  const aclTensor* fill = executor->ConvertToTensor(*value, x->dtype());
  Assign(l0op::Select(Cast(mask, DataType::kBool, executor), fill, x, executor), x, executor);
}
