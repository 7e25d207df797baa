#include "operators/elementwise_rules.h"

#include <cmath>

namespace opzero {

using op::DataType;

DataType Inexact(DataType dtype) {
  return op::kInexactTypes.Contains(dtype) ? dtype : DataType::kFloat32;
}

void UnaryRule(op::NamedTensor out, op::NamedTensor x, op::DataTypeSet dtypes) {
  op::ExpectType(x, dtypes);
  op::ExpectOutputHolds(out, x->shape(), x->dtype());
}

void InexactRule(op::NamedTensor out, op::NamedTensor x) {
  op::ExpectType(x, op::kRealTypes);
  op::ExpectOutputHolds(out, x->shape(), Inexact(x->dtype()));
}

DataType ResultTypeWithScalar(op::NamedTensor x, op::Named<const aclScalar*> scalar,
                              op::DataTypeSet dtypes) {
  op::ExpectType(x, dtypes);
  return op::PromoteWithScalar(x->dtype(), ScalarArgument(scalar, dtypes));
}

op::Scalar ScalarArgument(op::Named<const aclScalar*> scalar, op::DataTypeSet dtypes) {
  if (!dtypes.Contains(scalar->dtype())) {
    op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, scalar.name, " has dtype ", scalar->dtype(),
                 ", but must have ", dtypes);
  }
  return *scalar;
}

op::Scalar BoundArgument(op::Named<const aclScalar*> bound, DataType dtype) {
  const op::Scalar converted = ScalarArgument(bound).To(op::ComputeType(dtype));
  op::Require(
      op::kFloatTypes.Contains(dtype) || converted.ToDouble() == std::trunc(bound->ToDouble()),
      bound.name, " is ", *bound, ", which ", dtype, " cannot hold");
  return converted;
}

void ExpectNumberResult(op::NamedTensor x, DataType result) {
  if (result == DataType::kBool) op::ExpectType(x, op::kNumberTypes);
}

}  // namespace opzero
