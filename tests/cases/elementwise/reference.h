// Elementwise functions in extended precision, and the operators that depend on position.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/reference/array.h"

namespace ref {

// The elements of up to three real inputs at one position.
struct Point {
  Real x = 0;
  Real y = 0;
  Real z = 0;
};

using Formula = Real (*)(Point);

// In units of the last place of the type that is computed in, before rounding to a narrower one.
// Zeros, infinities, NaN and whole-number dtypes are always exact.
struct Tolerance {
  double ulps = 0;
  // For a formula that cancels: the unit is that of x where x is larger than the result.
  bool of_x = false;
};

// The inputs broadcast. Integer results truncate and wrap, and are 0 for a division by 0.
Array Map(Formula formula, const std::vector<Array>& inputs, aclDataType dtype,
          Tolerance tolerance = {});

Real Silu(Real x);
Real Gelu(Real x);
Real TanhGelu(Real x);

// Keeps the elements whose column less their row is from `first` to `last`.
Array Band(const Array& x, int64_t first, int64_t last);

// x * cos + rot(x) * sin in `dtype`, with each product and the sum rounded to its compute type.
Array Rotary(const Array& x, const Array& cos, const Array& sin, int mode, aclDataType dtype);

}  // namespace ref
