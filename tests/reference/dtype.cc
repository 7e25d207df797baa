#include "tests/reference/dtype.h"

#include <stdexcept>
#include <string>
#include <utility>

namespace ref {
namespace {

struct Facts {
  aclDataType dtype;
  std::string_view name;
  Kind kind;
  int64_t size;
  bool is_signed;
};

constexpr std::array<Facts, kAllTypes.size()> kFacts = {{
    {ACL_FLOAT, "float32", Kind::kFloat, 4, true},
    {ACL_FLOAT16, "float16", Kind::kFloat, 2, true},
    {ACL_BF16, "bfloat16", Kind::kFloat, 2, true},
    {ACL_DOUBLE, "float64", Kind::kFloat, 8, true},
    {ACL_INT64, "int64", Kind::kInteger, 8, true},
    {ACL_INT32, "int32", Kind::kInteger, 4, true},
    {ACL_INT16, "int16", Kind::kInteger, 2, true},
    {ACL_INT8, "int8", Kind::kInteger, 1, true},
    {ACL_UINT8, "uint8", Kind::kInteger, 1, false},
    {ACL_UINT16, "uint16", Kind::kInteger, 2, false},
    {ACL_UINT32, "uint32", Kind::kInteger, 4, false},
    {ACL_UINT64, "uint64", Kind::kInteger, 8, false},
    {ACL_BOOL, "bool", Kind::kBool, 1, false},
    {ACL_COMPLEX64, "complex64", Kind::kComplex, 8, true},
    {ACL_COMPLEX128, "complex128", Kind::kComplex, 16, true},
}};

const Facts& FactsOf(aclDataType dtype) {
  for (const Facts& facts : kFacts) {
    if (facts.dtype == dtype) return facts;
  }
  throw std::invalid_argument("the reference has no dtype " + std::to_string(dtype));
}

aclDataType ComplexHolding(aclDataType dtype) {
  return PartType(dtype) == ACL_DOUBLE ? ACL_COMPLEX128 : ACL_COMPLEX64;
}

}  // namespace

Kind KindOf(aclDataType dtype) { return FactsOf(dtype).kind; }
bool IsSigned(aclDataType dtype) { return FactsOf(dtype).is_signed; }
int64_t SizeOf(aclDataType dtype) { return FactsOf(dtype).size; }
std::string_view NameOf(aclDataType dtype) { return FactsOf(dtype).name; }

aclDataType PartType(aclDataType dtype) {
  if (dtype == ACL_COMPLEX64) return ACL_FLOAT;
  return dtype == ACL_COMPLEX128 ? ACL_DOUBLE : dtype;
}

aclDataType ComputeType(aclDataType dtype) {
  return dtype == ACL_FLOAT16 || dtype == ACL_BF16 ? ACL_FLOAT : dtype;
}

double Epsilon(aclDataType dtype) {
  switch (PartType(dtype)) {
    case ACL_BF16:
      return 0x1p-7;
    case ACL_FLOAT16:
      return 0x1p-10;
    case ACL_FLOAT:
      return 0x1p-23;
    default:
      return 0x1p-52;
  }
}

aclDataType PromoteTypes(aclDataType a, aclDataType b) {
  if (a == b) return a;
  if (std::pair(KindOf(a), SizeOf(a)) < std::pair(KindOf(b), SizeOf(b))) std::swap(a, b);
  if (KindOf(a) == Kind::kComplex) return b == ACL_DOUBLE ? ACL_COMPLEX128 : a;
  if (KindOf(a) != KindOf(b) || SizeOf(a) != SizeOf(b)) return a;
  // The pairs left are float16 with bfloat16, and int8 with uint8.
  return KindOf(a) == Kind::kFloat ? ACL_FLOAT : ACL_INT16;
}

aclDataType PromoteWithWeak(aclDataType strong, aclDataType weak) {
  if (KindOf(weak) <= KindOf(strong)) return strong;
  return KindOf(strong) == Kind::kFloat ? ComplexHolding(strong) : weak;
}

}  // namespace ref
