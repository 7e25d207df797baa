#include "level0/philox/philox.h"

#include <cmath>

#include "opdev/error.h"

namespace opzero {
namespace {

using op::DataType;
using op::Require;

double Rounded(double x, DataType dtype) { return op::Scalar(x).To(dtype).ToDouble(); }

// The neighbour in `dtype` of one of its finite values.
double Next(double x, DataType dtype, bool upwards) {
  const bool from_zero = x == 0;
  op::ScalarBits bits = op::Scalar(from_zero ? (upwards ? 0.0 : -0.0) : x).To(dtype).bits();
  // Floats of one sign are ordered as their bits are.
  bits.words[0] += from_zero || (x > 0) == upwards ? 1 : -1;
  return op::Scalar::FromBytes(&bits, dtype).ToDouble();
}

void RequireFinite(double x, const char* name, DataType dtype) {
  Require(std::isfinite(Rounded(x, dtype)), name, " is ", x, ", which is not finite in ", dtype);
}

}  // namespace

element::Draw UniformDraw(DataType dtype, double low, double high, uint64_t seed, uint64_t offset) {
  RequireFinite(low, "low", dtype);
  RequireFinite(high, "high", dtype);
  Require(low <= high, "low is ", low, ", which is above high, ", high);
  RequireFinite(high - low, "high - low", op::ComputeType(dtype));
  double lowest = Rounded(low, dtype);
  double highest = Rounded(high, dtype);
  if (low < high) {
    if (lowest < low) lowest = Next(lowest, dtype, true);
    if (highest >= high) highest = Next(highest, dtype, false);
    Require(lowest <= highest, "no value of ", dtype, " lies between low, ", low,
            ", and high, which is ", high - low, " more");
  }
  return {.seed = seed,
          .offset = offset,
          .shift = low,
          .scale = high - low,
          .lowest = lowest,
          .highest = highest};
}

element::Draw NormalDraw(DataType dtype, double mean, double stddev, uint64_t seed,
                         uint64_t offset) {
  RequireFinite(mean, "mean", op::ComputeType(dtype));
  RequireFinite(stddev, "stddev", op::ComputeType(dtype));
  Require(stddev >= 0, "stddev is ", stddev, ", which is negative");
  return {.seed = seed, .offset = offset, .shift = mean, .scale = stddev};
}

}  // namespace opzero
