// The random operators, an element at a time, as docs/runtime.md describes them.
#pragma once

#include <cstdint>

#include "tests/reference/array.h"

namespace ref {

Array Uniform(aclDataType dtype, const Dims& shape, double low, double high, int64_t seed,
              int64_t offset);
Array Normal(aclDataType dtype, const Dims& shape, float mean, float stddev, int64_t seed,
             int64_t offset);

}  // namespace ref
