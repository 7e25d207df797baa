#include "tests/random/reference.h"

#include <array>
#include <cmath>
#include <numbers>

namespace ref {
namespace {

using Words = std::array<uint32_t, 4>;

Words Philox(uint64_t seed, uint64_t block, uint64_t offset) {
  Words x = {static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
             static_cast<uint32_t>(offset), static_cast<uint32_t>(offset >> 32)};
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const auto upper0 = static_cast<uint32_t>(uint64_t{x[0]} * 0xD2511F53 >> 32);
    const auto upper2 = static_cast<uint32_t>(uint64_t{x[2]} * 0xCD9E8D57 >> 32);
    x = {upper2 ^ x[1] ^ key0, x[2] * 0xCD9E8D57, upper0 ^ x[3] ^ key1, x[0] * 0xD2511F53};
  }
  return x;
}

Real Unit(aclDataType dtype, int64_t position, int64_t seed, int64_t offset) {
  if (dtype != ACL_DOUBLE) {
    return std::ldexp(Real(Philox(seed, position / 4, offset)[position % 4] >> 8), -24);
  }
  const Words words = Philox(seed, position / 2, offset);
  const int64_t at = position % 2 * 2;
  return std::ldexp(Real(words[at + 1]), -32) + std::ldexp(Real(words[at] >> 11), -53);
}

// Goes from `bound` in growing steps to the first value of `dtype` that passes.
template <typename Test>
Real FirstValue(aclDataType dtype, Real bound, Real direction, const Test& passes) {
  Real value = Value(dtype, bound).real;
  for (Real step = std::ldexp(direction, -1080); !passes(value); step *= 2) {
    value = Value(dtype, bound + step).real;
  }
  return value;
}

}  // namespace

Array Uniform(aclDataType dtype, const Dims& shape, double low, double high, int64_t seed,
              int64_t offset) {
  const aclDataType wide = ComputeType(dtype);
  const Real lowest = FirstValue(dtype, low, 1, [&](Real x) { return x >= low; });
  const Real highest = FirstValue(dtype, high, -1, [&](Real x) { return x < high; });
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const Value unit(wide, Unit(dtype, i, seed, offset));
    const Value x = Plus(Value(wide, low), Times(Value(wide, high - low), unit));
    result.Set(i, Value(dtype, std::fmin(std::fmax(x.real, lowest), highest)));
  }
  return result;
}

Array Normal(aclDataType dtype, const Dims& shape, float mean, float stddev, int64_t seed,
             int64_t offset) {
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const int64_t even = i - i % 2;
    const Real radius = stddev * std::sqrt(-2 * std::log1p(-Unit(dtype, even, seed, offset)));
    const Real angle = 2 * std::numbers::pi_v<Real> * Unit(dtype, even + 1, seed, offset);
    // Rounding an angle of up to 2π costs about 4 epsilons, and the functions about as many.
    const Real error = Epsilon(ComputeType(dtype)) * (8 * radius + std::fabs(mean));
    result.SetApproximately(i, mean + radius * (i == even ? std::cos(angle) : std::sin(angle)), 0,
                            error);
  }
  return result;
}

}  // namespace ref
