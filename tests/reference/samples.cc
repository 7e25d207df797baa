#include "tests/reference/samples.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

namespace ref {
namespace {

// Only the engine's own output is the same in every standard library; distributions are not.
std::mt19937_64& Engine() {
  thread_local std::mt19937_64 engine;  // NOLINT(bugprone-random-generator-seed)
  return engine;
}

int64_t Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(Engine()() % (high - low + 1));
}

Real RandomPart() { return static_cast<Real>(static_cast<int64_t>(Engine()())) * 0x1p-61L; }

std::vector<Value> IntegerExtremes() {
  std::vector<Value> values = {0, 1, -1, 2, -3, 2049, 2051, 257, 259, 65519, 65520};
  for (const int bit : {7, 8, 15, 16, 24, 31, 32, 53, 63}) {
    const uint64_t power = uint64_t{1} << bit;
    values.insert(values.end(), {power - 1, power, power + 1, 0 - power, 0 - power - 1});
  }
  // Just above a tie of float32, by less than float64 can tell.
  values.emplace_back((uint64_t{1} << 62) + (uint64_t{1} << 38) + 1);
  return values;
}

std::vector<Value> FloatExtremes() {
  std::vector<Value> values = {kNan};
  std::vector<double> magnitudes = {0,       0.25,         0.5,   0.999, 1,     1.5,
                                    2.5,     2.9,          65504, 65519, 65520, 3e10,
                                    3.39e38, 3.4028235e38, 1e39,  1e300, kInf};
  // Ties of float16 and bfloat16, and a number that becomes one on its way through float32.
  magnitudes.insert(magnitudes.end(), {2049, 2051, 257, 259, 2049 + 0x1p-20});
  // Subnormal in one type or another.
  magnitudes.insert(magnitudes.end(), {0x1p-24, 0x1p-25, 0x3p-25, 0x1p-133, 0x1p-149, 0x1p-1074});
  for (const int bit : {7, 8, 15, 16, 31, 32, 63, 64}) {
    const double power = std::ldexp(1, bit);
    magnitudes.insert(magnitudes.end(), {power, power - 0.5, power + 1, power * (1 - 0x1p-24),
                                         power * (1 - 0x1p-53)});
  }
  for (const double magnitude : magnitudes) values.insert(values.end(), {magnitude, -magnitude});
  values.insert(values.end(), {Complex(0, 1), Complex(-2.5, 3), Complex(0, kNan)});
  return values;
}

}  // namespace

void Reseed() { Engine().seed(); }  // NOLINT(bugprone-random-generator-seed)

Array Random(aclDataType dtype, const Dims& shape) {
  if (KindOf(dtype) < Kind::kFloat) return RandomBits(dtype, shape);
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.Set(i, {dtype, RandomPart(), RandomPart()});
  return result;
}

Array RandomWhole(aclDataType dtype, const Dims& shape, int64_t low, int64_t high) {
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.Set(i, Between(low, high));
  return result;
}

Array RandomBits(aclDataType dtype, const Dims& shape) {
  if (dtype == ACL_BOOL) return RandomWhole(dtype, shape, 0, 1);
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const std::array bits = {Engine()(), Engine()()};
    std::memcpy(result.element(i), bits.data(), SizeOf(dtype));
  }
  return result;
}

Array RandomPermutation(aclDataType dtype, int64_t length) {
  Dims order(length);
  std::iota(order.begin(), order.end(), 0);
  Array result(dtype, {length});
  for (int64_t i = 0; i < length; ++i) {
    std::swap(order[i], order[Between(i, length - 1)]);
    result.Set(i, order[i]);
  }
  return result;
}

Array Iota(aclDataType dtype, const Dims& shape, int64_t first) {
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.Set(i, first + i);
  return result;
}

Array Vector(aclDataType dtype, std::initializer_list<Value> values) {
  return {dtype, {std::ssize(values)}, values};
}

Array FromBits(aclDataType dtype, std::initializer_list<uint64_t> bits) {
  Array result(dtype, {std::ssize(bits)});
  for (int64_t i = 0; i < result.size(); ++i) {
    std::memcpy(result.element(i), bits.begin() + i, SizeOf(dtype));
  }
  return result;
}

Array Extremes(aclDataType dtype) {
  const std::vector<Value> values =
      KindOf(dtype) < Kind::kFloat ? IntegerExtremes() : FloatExtremes();
  Array result(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < result.size(); ++i) result.Set(i, values[i]);
  return result;
}

}  // namespace ref
