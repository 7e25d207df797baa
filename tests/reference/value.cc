#include "tests/reference/value.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <ostream>
#include <sstream>

namespace ref {
namespace {

// A 16-bit float: a sign, an exponent and `fraction_bits`.
class ShortFloat {
 public:
  explicit ShortFloat(aclDataType dtype)
      : fraction_bits_(dtype == ACL_FLOAT16 ? 10 : 7),
        min_exponent_(dtype == ACL_FLOAT16 ? -14 : -126),
        infinity_(0x7FFF >> fraction_bits_ << fraction_bits_) {}

  // Rounds to nearest even.
  uint16_t Encode(double x) const {
    if (std::isnan(x)) return infinity_ | 1 << (fraction_bits_ - 1);
    const int sign = std::signbit(x) ? 0x8000 : 0;
    if (std::isinf(x)) return sign | infinity_;
    const int exponent = std::max(std::ilogb(x), min_exponent_);
    const auto steps =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(x), fraction_bits_ - exponent)));
    // A normal number's leading 1, and a rounding up to the next power of two, carry into the
    // exponent field.
    return sign | std::min(((exponent - min_exponent_) << fraction_bits_) + steps, infinity_);
  }

  double Decode(uint16_t bits) const {
    const int magnitude = bits & 0x7FFF;
    if (magnitude > infinity_) return kNan;
    const double sign = magnitude == bits ? 1 : -1;
    if (magnitude == infinity_) return sign * kInf;
    const int binade = std::max((magnitude >> fraction_bits_) - 1, 0);
    const int steps = magnitude - (binade << fraction_bits_);
    return sign * std::ldexp(steps, binade + min_exponent_ - fraction_bits_);
  }

 private:
  int fraction_bits_;
  int min_exponent_;
  int infinity_;
};

Real Round(Real x, aclDataType dtype) {
  switch (PartType(dtype)) {
    case ACL_DOUBLE:
      return static_cast<double>(x);
    case ACL_FLOAT:
      return static_cast<float>(x);
    case ACL_FLOAT16:
    case ACL_BF16:
      return ShortFloat(dtype).Decode(ShortFloat(dtype).Encode(static_cast<float>(x)));
    default:
      return x;
  }
}

uint64_t TwosComplement(const Value& integer) {
  return integer.real < 0 ? static_cast<uint64_t>(static_cast<int64_t>(integer.real))
                          : static_cast<uint64_t>(integer.real);
}

Value FromLowBits(uint64_t bits, aclDataType dtype) {
  if (dtype == ACL_BOOL) return bits != 0;
  const int64_t unused = 64 - 8 * SizeOf(dtype);
  if (IsSigned(dtype))
    return {dtype, static_cast<Real>(static_cast<int64_t>(bits << unused) >> unused)};
  return {dtype, static_cast<Real>(bits << unused >> unused)};
}

Value Saturate(Real x, aclDataType dtype) {
  if (std::isnan(x)) return {dtype, 0};
  const int value_bits = 8 * static_cast<int>(SizeOf(dtype)) - (IsSigned(dtype) ? 1 : 0);
  const Real limit = std::ldexp(Real{1}, value_bits);
  // Adding 0 turns -0 into +0.
  return {dtype, std::clamp(std::trunc(x), IsSigned(dtype) ? -limit : 0, limit - 1) + Real{0}};
}

template <typename T>
T Read(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <typename T>
void Write(T value, std::byte* bytes) {
  std::memcpy(bytes, &value, sizeof value);
}

Real LoadPart(const std::byte* bytes, aclDataType dtype) {
  if (dtype == ACL_DOUBLE) return Read<double>(bytes);
  if (dtype == ACL_FLOAT) return Read<float>(bytes);
  return ShortFloat(dtype).Decode(Read<uint16_t>(bytes));
}

void StorePart(Real part, aclDataType dtype, std::byte* bytes) {
  const double x = std::isnan(part) ? kNan : static_cast<double>(part);
  if (dtype == ACL_DOUBLE) {
    Write(x, bytes);
  } else if (dtype == ACL_FLOAT) {
    Write(static_cast<float>(x), bytes);
  } else {
    Write(ShortFloat(dtype).Encode(x), bytes);
  }
}

// One operation of float64, rounded to `dtype`. float64 has over twice the digits of the narrower
// types, so for them the two roundings equal one.
Real PartSum(Real a, Real b, aclDataType dtype) {
  return Round(static_cast<double>(a) + static_cast<double>(b), dtype);
}

Real PartProduct(Real a, Real b, aclDataType dtype) {
  return Round(static_cast<double>(a) * static_cast<double>(b), dtype);
}

bool IsExact(const Value& value) { return KindOf(value.dtype) < Kind::kFloat; }

bool IsBelow(const Value& a, const Value& b) {
  return a.real < b.real || (a.real == b.real && std::signbit(a.real));
}

}  // namespace

Value::Value(aclDataType dtype, Real real, Real imag)
    : dtype(dtype),
      real(Round(real, dtype)),
      imag(PartType(dtype) == dtype ? 0 : Round(imag, dtype)) {}

Value Convert(const Value& value, aclDataType dtype) {
  if (value.dtype == dtype) return value;
  if (dtype == ACL_BOOL) return value.real != 0 || value.imag != 0;
  if (KindOf(dtype) != Kind::kInteger) return {dtype, value.real, value.imag};
  return IsExact(value) ? FromLowBits(TwosComplement(value), dtype) : Saturate(value.real, dtype);
}

Value Load(const std::byte* element, aclDataType dtype) {
  if (KindOf(dtype) == Kind::kFloat) return {dtype, LoadPart(element, dtype)};
  if (KindOf(dtype) == Kind::kComplex) {
    const aclDataType part = PartType(dtype);
    return {dtype, LoadPart(element, part), LoadPart(element + SizeOf(part), part)};
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  return FromLowBits(bits, dtype);
}

void Store(const Value& value, std::byte* element) {
  if (IsExact(value)) {
    const uint64_t bits = TwosComplement(value);
    std::memcpy(element, &bits, SizeOf(value.dtype));
    return;
  }
  const aclDataType part = PartType(value.dtype);
  StorePart(value.real, part, element);
  if (part != value.dtype) StorePart(value.imag, part, element + SizeOf(part));
}

Value Plus(const Value& a, const Value& b) {
  if (IsExact(a)) return FromLowBits(TwosComplement(a) + TwosComplement(b), a.dtype);
  return {a.dtype, PartSum(a.real, b.real, a.dtype), PartSum(a.imag, b.imag, a.dtype)};
}

Value Minus(const Value& a, const Value& b) {
  if (IsExact(a)) return FromLowBits(TwosComplement(a) - TwosComplement(b), a.dtype);
  return Plus(a, {b.dtype, -b.real, -b.imag});
}

Value Times(const Value& a, const Value& b) {
  const aclDataType dtype = a.dtype;
  if (IsExact(a)) return FromLowBits(TwosComplement(a) * TwosComplement(b), dtype);
  if (KindOf(dtype) == Kind::kFloat) return {dtype, PartProduct(a.real, b.real, dtype)};
  return {dtype,
          PartSum(PartProduct(a.real, b.real, dtype), -PartProduct(a.imag, b.imag, dtype), dtype),
          PartSum(PartProduct(a.real, b.imag, dtype), PartProduct(a.imag, b.real, dtype), dtype)};
}

Value Larger(const Value& a, const Value& b) { return std::isnan(b.real) || IsBelow(a, b) ? b : a; }

Value Smaller(const Value& a, const Value& b) {
  return std::isnan(b.real) || IsBelow(b, a) ? b : a;
}

std::ostream& operator<<(std::ostream& out, const Value& value) {
  std::ostringstream text;
  const int float_digits = PartType(value.dtype) == ACL_DOUBLE ? 17 : 9;
  text << std::setprecision(IsExact(value) ? 20 : float_digits) << value.real;
  if (KindOf(value.dtype) == Kind::kComplex) text << std::showpos << value.imag << 'i';
  return out << text.str();
}

}  // namespace ref
