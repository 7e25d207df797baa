// Stable sorts. NaN ranks above infinity, and -0 ties with +0.
#pragma once

#include <cstdint>

#include "tests/reference/array.h"

namespace ref {

struct Sorted {
  Array values;
  Array indices;  // int64.
};

Sorted Sort(const Array& x, int64_t dim, bool descending);
Sorted Topk(const Array& x, int64_t k, int64_t dim, bool largest);

}  // namespace ref
