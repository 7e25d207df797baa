// The primitives that elementwise expressions are made of. docs/adding-an-op.md has their meanings.
#pragma once

#include <cstdint>
#include <string_view>

#include "opdev/data_type.h"

// X(name, operands, the types that it takes, whether it gives bool)
#define OPZ_PRIMITIVES(X)                       \
  X(Cast, 1, kAllTypes, false)                  \
  X(Neg, 1, kNumberTypes, false)                \
  X(Abs, 1, kIntegerTypes | kFloatTypes, false) \
  X(Not, 1, kBoolType | kIntegerTypes, false)   \
  X(Sqrt, 1, kFloatTypes, false)                \
  X(Exp, 1, kFloatTypes, false)                 \
  X(Expm1, 1, kFloatTypes, false)               \
  X(Log, 1, kFloatTypes, false)                 \
  X(Log1p, 1, kFloatTypes, false)               \
  X(Sin, 1, kFloatTypes, false)                 \
  X(Cos, 1, kFloatTypes, false)                 \
  X(Tanh, 1, kFloatTypes, false)                \
  X(Erf, 1, kFloatTypes, false)                 \
  X(Floor, 1, kFloatTypes, false)               \
  X(Ceil, 1, kFloatTypes, false)                \
  X(Trunc, 1, kFloatTypes, false)               \
  X(Round, 1, kFloatTypes, false)               \
  X(Add, 2, kNumberTypes, false)                \
  X(Sub, 2, kNumberTypes, false)                \
  X(Mul, 2, kNumberTypes, false)                \
  X(Div, 2, kNumberTypes, false)                \
  X(Rem, 2, kIntegerTypes | kFloatTypes, false) \
  X(Pow, 2, kIntegerTypes | kFloatTypes, false) \
  X(Min, 2, kIntegerTypes | kFloatTypes, false) \
  X(Max, 2, kIntegerTypes | kFloatTypes, false) \
  X(And, 2, kBoolType | kIntegerTypes, false)   \
  X(Or, 2, kBoolType | kIntegerTypes, false)    \
  X(Xor, 2, kBoolType | kIntegerTypes, false)   \
  X(ShiftLeft, 2, kIntegerTypes, false)         \
  X(ShiftRight, 2, kIntegerTypes, false)        \
  X(Equal, 2, kAllTypes, true)                  \
  X(NotEqual, 2, kAllTypes, true)               \
  X(Less, 2, kRealTypes, true)                  \
  X(LessEqual, 2, kRealTypes, true)             \
  X(Fma, 3, kFloatTypes, false)                 \
  X(Select, 3, kAllTypes, false)                \
  X(Bitcast, 1, kNumberTypes, false)

namespace op {

enum class Primitive : uint8_t {
#define OPZ_ENUMERATOR(name, ...) k##name,
  OPZ_PRIMITIVES(OPZ_ENUMERATOR)
#undef OPZ_ENUMERATOR
};

struct PrimitiveInfo {
  std::string_view name;
  int arity;
  DataTypeSet types;
  bool gives_bool;
};

inline constexpr PrimitiveInfo kPrimitives[] = {
#define OPZ_INFO(name, ...) {#name, __VA_ARGS__},
    OPZ_PRIMITIVES(OPZ_INFO)
#undef OPZ_INFO
};

constexpr const PrimitiveInfo& InfoOf(Primitive primitive) {
  return kPrimitives[static_cast<int>(primitive)];
}

// Whether the caller names the dtype of its result.
constexpr bool IsConversion(Primitive primitive) {
  return primitive == Primitive::kCast || primitive == Primitive::kBitcast;
}

}  // namespace op
