// What the rules of several families of elementwise operators share, beyond opdev/rules.h.
#pragma once

#include "opdev/op_executor.h"

namespace opzero {

inline constexpr op::DataTypeSet kRealNumberTypes = op::kIntegerTypes | op::kFloatTypes;

// The dtype in which a result that need not be whole is given: float32 for integers and bool.
op::DataType Inexact(op::DataType dtype);

// For a function whose result is like `x`, which must have one of `dtypes`.
void UnaryRule(op::NamedTensor out, op::NamedTensor x, op::DataTypeSet dtypes);

// For a function from real numbers to floats.
void InexactRule(op::NamedTensor out, op::NamedTensor x);

// torch.result_type of a tensor and a scalar, each of which must have one of `dtypes`.
op::DataType ResultTypeWithScalar(op::NamedTensor x, op::Named<const aclScalar*> scalar,
                                  op::DataTypeSet dtypes);

// The value of a scalar, which must have one of `dtypes`.
op::Scalar ScalarArgument(op::Named<const aclScalar*> scalar,
                          op::DataTypeSet dtypes = op::kRealTypes);

// A real scalar that elements of `dtype` are measured against, in the type that they are computed
// in. One that an integer type cannot hold is refused, since it would wrap.
op::Scalar BoundArgument(op::Named<const aclScalar*> bound, op::DataType dtype);

// For an operator that has no meaning for bool, though it takes one beside a number.
void ExpectNumberResult(op::NamedTensor x, op::DataType result);

}  // namespace opzero
