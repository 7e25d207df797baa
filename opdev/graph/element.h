// The C++ type of each dtype on the host, and the primitives on one element.
#pragma once

// Unlike <cmath>, it puts the float overloads where element_math.inc finds them.
#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "opdev/data_type.h"
#include "opdev/error.h"

namespace opzero::element {

static_assert(std::is_same_v<decltype(exp(1.0F)), float>);

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

inline float ToFloat(Half x) { return std::bit_cast<_Float16>(x); }
inline float ToFloat(BFloat16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }
inline Half ToHalf(float x) { return std::bit_cast<Half>(static_cast<_Float16>(x)); }

inline BFloat16 ToBFloat16(float x) {
  constexpr uint32_t kQuietBit = 0x400000;
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t nearest_even = bits + 0x7FFF + (bits >> 16 & 1);
  return {static_cast<uint16_t>((std::isnan(x) ? bits | kQuietBit : nearest_even) >> 16)};
}

#include "opdev/graph/element_math.inc"

// X(enumerator, type): every dtype that kernels compute with. The types' spellings hold wherever
// element_math.inc is compiled.
#define OPZ_ELEMENT_TYPES(X)    \
  X(kBool, Bool)                \
  X(kInt8, int8_t)              \
  X(kInt16, int16_t)            \
  X(kInt32, int32_t)            \
  X(kInt64, int64_t)            \
  X(kUInt8, uint8_t)            \
  X(kUInt16, uint16_t)          \
  X(kUInt32, uint32_t)          \
  X(kUInt64, uint64_t)          \
  X(kFloat16, Half)             \
  X(kBFloat16, BFloat16)        \
  X(kFloat32, float)            \
  X(kFloat64, double)           \
  X(kComplex64, Complex<float>) \
  X(kComplex128, Complex<double>)

template <typename T>
inline constexpr op::DataType kDataTypeOf = op::DataType::kUndefined;
#define OPZ_DATA_TYPE_OF(enumerator, type) \
  template <>                              \
  inline constexpr op::DataType kDataTypeOf<type> = op::DataType::enumerator;
OPZ_ELEMENT_TYPES(OPZ_DATA_TYPE_OF)
#undef OPZ_DATA_TYPE_OF

// Calls `visit.operator()<T>()` with the element type of `dtype`.
template <typename Visitor>
decltype(auto) VisitType(op::DataType dtype, Visitor&& visit) {
  switch (dtype) {
#define OPZ_CASE(enumerator, type) \
  case op::DataType::enumerator:   \
    return visit.template operator()<type>();
    OPZ_ELEMENT_TYPES(OPZ_CASE)
#undef OPZ_CASE
    default:
      op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "dtype ", dtype, " is not supported");
  }
}

}  // namespace opzero::element
