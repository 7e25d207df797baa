// Elementwise operators. Inputs broadcast.
#pragma once

#include "tests/reference/array.h"

namespace ref {

Array Cast(const Array& x, aclDataType dtype);

// torch.result_type.
aclDataType ResultType(const Array& x, const Array& y);
aclDataType ResultType(const Array& x, const Value& scalar);

// These give what an operator writes to an output of dtype `out`; by default, the result's own.
// Inputs of different dtypes are computed in `out` if that is a wider float.
Array Add(const Array& x, const Array& y, const Value& alpha = 1,
          aclDataType out = ACL_DT_UNDEFINED);
Array Sub(const Array& x, const Array& y, const Value& alpha = 1,
          aclDataType out = ACL_DT_UNDEFINED);
Array Mul(const Array& x, const Array& y, aclDataType out = ACL_DT_UNDEFINED);
Array Maximum(const Array& x, const Array& y, aclDataType out = ACL_DT_UNDEFINED);
Array Minimum(const Array& x, const Array& y, aclDataType out = ACL_DT_UNDEFINED);

// Scalars go straight to the compute type.
Array Adds(const Array& x, const Value& y, const Value& alpha = 1);
Array Muls(const Array& x, const Value& y);

Array Where(const Array& condition, const Array& x, const Array& y);
Array MaskedFill(const Array& x, const Array& mask, const Value& value);

}  // namespace ref
