// One element of any dtype.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>

#include "tests/reference/dtype.h"

namespace ref {

// Holds every int64, uint64 and float64 exactly.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Value {
  Value(bool value) : dtype(ACL_BOOL), real(value ? 1 : 0) {}
  Value(int value) : dtype(ACL_INT64), real(value) {}
  Value(int64_t value) : dtype(ACL_INT64), real(value) {}
  Value(uint64_t value) : dtype(ACL_UINT64), real(value) {}
  Value(float value) : dtype(ACL_FLOAT), real(value) {}
  Value(double value) : dtype(ACL_DOUBLE), real(value) {}
  // Rounds the parts to a floating or complex `dtype`; for any other they must be in its range.
  Value(aclDataType dtype, Real real, Real imag = 0);
  // A pointer would otherwise pass for a bool.
  Value(const void*) = delete;

  aclDataType dtype;
  Real real;
  Real imag = 0;
};

inline Value Complex(double real, double imag) { return {ACL_COMPLEX128, real, imag}; }

// As l0op::Cast.
Value Convert(const Value& value, aclDataType dtype);

Value Load(const std::byte* element, aclDataType dtype);
// Every NaN is stored as the positive quiet one with no payload.
void Store(const Value& value, std::byte* element);

// Both sides have one dtype, and so has the result. Integers wrap.
Value Plus(const Value& a, const Value& b);
Value Minus(const Value& a, const Value& b);
Value Times(const Value& a, const Value& b);
// NaN if either side is; -0 ranks below +0.
Value Larger(const Value& a, const Value& b);
Value Smaller(const Value& a, const Value& b);

std::ostream& operator<<(std::ostream& out, const Value& value);

}  // namespace ref
