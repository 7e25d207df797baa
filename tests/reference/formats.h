// The blocked formats.
#pragma once

#include <cstdint>

#include "tests/reference/array.h"

namespace ref {

// The innermost block length, C0, that TransData gives a dtype.
int64_t BlockLength(aclDataType dtype);

// The storage of `x` in a blocked format, padding included. `x` is NCHW or NCDHW as the format
// needs, or for FRACTAL_NZ a stack of matrices.
Array Pack(const Array& x, aclFormat format, int64_t block_length, int64_t groups = 1);

}  // namespace ref
