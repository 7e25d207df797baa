#pragma once

#include <array>
#include <complex>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <type_traits>

#include "opdev/data_type.h"

namespace op {

// One element of any dtype, from the first byte on; the other bytes are 0.
struct alignas(16) ScalarBits {
  std::array<uint64_t, 2> words{};
};

template <typename T>
struct Named;

// A host value with its dtype. It is converted once, to the type that it is computed in.
class Scalar {
 public:
  Scalar() : Scalar(0) {}
  Scalar(bool value) : Scalar(DataType::kBool, value) {}
  Scalar(std::signed_integral auto value) : Scalar(DataType::kInt64, int64_t{value}) {}
  Scalar(std::unsigned_integral auto value) : Scalar(DataType::kUInt64, uint64_t{value}) {}
  Scalar(float value) : Scalar(DataType::kFloat32, value) {}
  Scalar(double value) : Scalar(DataType::kFloat64, value) {}
  Scalar(std::complex<double> value) : Scalar(DataType::kComplex128, value) {}
  // Fails for null.
  Scalar(const aclScalar* value);
  // An operator's own argument.
  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, const aclScalar*>
  Scalar(const Named<T>& argument) : Scalar(argument.value) {}

  // Copies one element. Fails for a dtype outside kAllTypes.
  static Scalar FromBytes(const void* element, DataType dtype);

  DataType dtype() const { return dtype_; }
  const ScalarBits& bits() const { return bits_; }

  // Conversions follow l0op::Cast.
  Scalar To(DataType dtype) const { return dtype == dtype_ ? *this : Convert(dtype); }
  double ToDouble() const { return To(DataType::kFloat64).As<double>(); }
  int64_t ToInt64() const { return To(DataType::kInt64).As<int64_t>(); }

  // Whether it is an integer, or a whole number within int64.
  bool IsWhole() const;
  bool IsOne() const;

 private:
  template <typename T>
  Scalar(DataType dtype, const T& value) : dtype_(dtype) {
    std::memcpy(bits_.words.data(), &value, sizeof value);
  }

  template <typename T>
  T As() const {
    T value;
    std::memcpy(static_cast<void*>(&value), bits_.words.data(), sizeof value);
    return value;
  }

  Scalar Convert(DataType dtype) const;

  ScalarBits bits_;
  DataType dtype_;
};

// The result dtype of a tensor of `type` with a scalar, as PyTorch has it for a Python number.
DataType PromoteWithScalar(DataType type, const Scalar& scalar);

std::ostream& operator<<(std::ostream& out, const Scalar& scalar);

}  // namespace op

struct aclScalar : op::Scalar {};
