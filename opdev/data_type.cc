#include "opdev/data_type.h"

#include <ostream>
#include <utility>

#include "opdev/error.h"

namespace op {
namespace {

using enum DataType;

constexpr std::pair<DataType, std::string_view> kNames[] = {
    {kBool, "bool"},           {kInt4, "int4"},           {kInt8, "int8"},
    {kInt16, "int16"},         {kInt32, "int32"},         {kInt64, "int64"},
    {kUInt1, "uint1"},         {kUInt8, "uint8"},         {kUInt16, "uint16"},
    {kUInt32, "uint32"},       {kUInt64, "uint64"},       {kFloat16, "float16"},
    {kBFloat16, "bfloat16"},   {kFloat32, "float32"},     {kFloat64, "float64"},
    {kComplex32, "complex32"}, {kComplex64, "complex64"}, {kComplex128, "complex128"},
    {kString, "string"},
};

enum class Kind : uint8_t { kBoolean, kInteger, kFloat, kComplex };

Kind KindOf(DataType type) {
  if (kFloatTypes.Contains(type)) return Kind::kFloat;
  if (kComplexTypes.Contains(type)) return Kind::kComplex;
  return type == kBool ? Kind::kBoolean : Kind::kInteger;
}

}  // namespace

DataType ToDataType(aclDataType type) {
  constexpr DataTypeSet kKnown = kAllTypes | DataTypeSet{kInt4, kUInt1, kComplex32, kString};
  const auto narrowed = static_cast<DataType>(type);
  return static_cast<int>(narrowed) == type && kKnown.Contains(narrowed) ? narrowed : kUndefined;
}

DataType PromoteTypes(DataType a, DataType b) {
  if (a == b) return a;
  if (std::pair(KindOf(a), BitsOf(a)) < std::pair(KindOf(b), BitsOf(b))) std::swap(a, b);
  // From here on, `a` is of the higher kind, or the wider of one kind.
  constexpr DataTypeSet kWideUnsigned = {kUInt16, kUInt32, kUInt64};
  if (!kAllTypes.Contains(a) || !kAllTypes.Contains(b) ||
      ((kWideUnsigned.Contains(a) || kWideUnsigned.Contains(b)) && KindOf(a) != Kind::kFloat)) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "dtypes ", a, " and ", b, " have no common type");
  }
  if (a == kComplex64 && b == kFloat64) return kComplex128;
  if (KindOf(a) == KindOf(b) && BitsOf(a) == BitsOf(b)) {
    return KindOf(a) == Kind::kFloat ? kFloat32 : kInt16;
  }
  return a;
}

DataType PromoteWithWeak(DataType type, DataType weak) {
  if (KindOf(weak) <= KindOf(type)) return type;
  if (KindOf(type) == Kind::kFloat) return type == kFloat64 ? kComplex128 : kComplex64;
  return weak;
}

bool CanCast(DataType from, DataType to) { return KindOf(from) <= KindOf(to); }

std::string_view NameOf(DataType type) {
  for (const auto& [known, name] : kNames) {
    if (known == type) return name;
  }
  return "undefined";
}

std::ostream& operator<<(std::ostream& out, DataType type) { return out << NameOf(type); }

std::ostream& operator<<(std::ostream& out, DataTypeSet types) {
  const char* separator = "";
  for (const auto& [type, name] : kNames) {
    if (types.Contains(type)) out << std::exchange(separator, ", ") << name;
  }
  return out;
}

}  // namespace op
