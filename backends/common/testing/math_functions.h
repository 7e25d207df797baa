// The C library, as a reference for the primitives that take only floats.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "opdev/primitive.h"

namespace opzero {

struct MathFunction {
  op::Primitive primitive;
  // In float64. Arguments past the primitive's arity are ignored.
  std::function<double(std::array<double, 3>)> exact;
  double ulps;  // How far from that a float32 result may be.
};

// All of them. Fails for one that the C library has no function for.
std::vector<MathFunction> MathFunctions();

// The error in units of the last place. A wrong NaN, infinity or sign of zero is infinitely wrong.
double Ulps(float actual, double exact);

}  // namespace opzero
