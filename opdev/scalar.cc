#include "opdev/scalar.h"

#include <ostream>

#include "opdev/error.h"
#include "opdev/graph/element.h"

namespace op {

using opzero::element::VisitType;

Scalar::Scalar(const aclScalar* value) : Scalar() {
  Require(value != nullptr, "a scalar is null");
  *this = *value;
}

Scalar Scalar::FromBytes(const void* element, DataType dtype) {
  return VisitType(dtype, [&]<typename T>() {
    T value;
    std::memcpy(&value, element, sizeof value);
    return Scalar(dtype, value);
  });
}

Scalar Scalar::Convert(DataType dtype) const {
  return VisitType(dtype_, [&]<typename From>() {
    return VisitType(
        dtype, [&]<typename To>() { return Scalar(dtype, opzero::element::Cast<To>(As<From>())); });
  });
}

bool Scalar::IsWhole() const {
  if (!kInexactTypes.Contains(dtype_)) return true;
  const auto value = To(DataType::kComplex128).As<std::complex<double>>();
  return value == std::trunc(value.real()) && value.real() >= -0x1p63 && value.real() < 0x1p63;
}

bool Scalar::IsOne() const {
  if (dtype_ == DataType::kFloat32) return As<float>() == 1;
  return To(DataType::kComplex128).As<std::complex<double>>() == 1.0;
}

DataType PromoteWithScalar(DataType type, const Scalar& scalar) {
  DataType weak = scalar.dtype();
  if (kIntegerTypes.Contains(weak)) weak = DataType::kInt64;
  if (kFloatTypes.Contains(weak)) weak = DataType::kFloat32;
  if (kComplexTypes.Contains(weak)) weak = DataType::kComplex64;
  return PromoteWithWeak(type, weak);
}

std::ostream& operator<<(std::ostream& out, const Scalar& scalar) {
  if (kComplexTypes.Contains(scalar.dtype())) {
    return out << std::bit_cast<std::complex<double>>(scalar.To(DataType::kComplex128).bits());
  }
  if (kFloatTypes.Contains(scalar.dtype())) return out << scalar.ToDouble();
  if (scalar.dtype() == DataType::kUInt64) return out << scalar.bits().words[0];
  return out << scalar.ToInt64();
}

}  // namespace op
