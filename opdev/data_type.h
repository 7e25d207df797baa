// Element types, sets of them, and PyTorch's promotion rules.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string_view>

#include "acl/acl_base.h"

namespace op {

enum class DataType : int8_t {
  kUndefined = ACL_DT_UNDEFINED,
  kBool = ACL_BOOL,
  kInt4 = ACL_INT4,
  kInt8 = ACL_INT8,
  kInt16 = ACL_INT16,
  kInt32 = ACL_INT32,
  kInt64 = ACL_INT64,
  kUInt8 = ACL_UINT8,
  kUInt16 = ACL_UINT16,
  kUInt32 = ACL_UINT32,
  kUInt64 = ACL_UINT64,
  kFloat16 = ACL_FLOAT16,
  kBFloat16 = ACL_BF16,
  kFloat32 = ACL_FLOAT,
  kFloat64 = ACL_DOUBLE,
  kComplex64 = ACL_COMPLEX64,
  kComplex128 = ACL_COMPLEX128,
  // Descriptors may carry these, but no op takes them.
  kString = ACL_STRING,
  kUInt1 = ACL_UINT1,
  kComplex32 = ACL_COMPLEX32,
};

// kUndefined for a number that names no type.
DataType ToDataType(aclDataType type);

class DataTypeSet {
 public:
  constexpr DataTypeSet(std::initializer_list<DataType> types) {
    for (const DataType type : types) bits_ |= Bit(type);
  }

  constexpr bool Contains(DataType type) const { return (bits_ & Bit(type)) != 0; }

  constexpr DataTypeSet operator|(DataTypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  static constexpr uint64_t Bit(DataType type) {
    const auto position = static_cast<uint8_t>(type);
    return position < 64 ? uint64_t{1} << position : 0;
  }

  uint64_t bits_ = 0;
};

inline constexpr DataTypeSet kBoolType = {DataType::kBool};
inline constexpr DataTypeSet kSignedTypes = {DataType::kInt8, DataType::kInt16, DataType::kInt32,
                                             DataType::kInt64};
inline constexpr DataTypeSet kUnsignedTypes = {DataType::kUInt8, DataType::kUInt16,
                                               DataType::kUInt32, DataType::kUInt64};
inline constexpr DataTypeSet kHalfTypes = {DataType::kFloat16, DataType::kBFloat16};
inline constexpr DataTypeSet kComplexTypes = {DataType::kComplex64, DataType::kComplex128};
inline constexpr DataTypeSet kIndexTypes = {DataType::kInt32, DataType::kInt64};
inline constexpr DataTypeSet kMaskTypes = {DataType::kBool, DataType::kUInt8};
inline constexpr DataTypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr DataTypeSet kFloatTypes =
    kHalfTypes | DataTypeSet{DataType::kFloat32, DataType::kFloat64};
inline constexpr DataTypeSet kInexactTypes = kFloatTypes | kComplexTypes;
inline constexpr DataTypeSet kNumberTypes = kIntegerTypes | kInexactTypes;
inline constexpr DataTypeSet kRealTypes = kBoolType | kIntegerTypes | kFloatTypes;
inline constexpr DataTypeSet kAllTypes = kRealTypes | kComplexTypes;

// 0 for a type with no fixed size.
constexpr int BitsOf(DataType type) {
  using enum DataType;
  switch (type) {
    case kUInt1:
      return 1;
    case kInt4:
      return 4;
    case kBool:
    case kInt8:
    case kUInt8:
      return 8;
    case kInt16:
    case kUInt16:
    case kFloat16:
    case kBFloat16:
      return 16;
    case kInt32:
    case kUInt32:
    case kFloat32:
    case kComplex32:
      return 32;
    case kInt64:
    case kUInt64:
    case kFloat64:
    case kComplex64:
      return 64;
    case kComplex128:
      return 128;
    default:
      return 0;
  }
}

// Bytes per element; 0 for sub-byte types.
constexpr int SizeOf(DataType type) { return BitsOf(type) / 8; }

// The type that arithmetic on `type` is done in: float32 for the 16-bit floats.
constexpr DataType ComputeType(DataType type) {
  return kHalfTypes.Contains(type) ? DataType::kFloat32 : type;
}

// torch.promote_types. Fails for a pair that PyTorch rejects.
DataType PromoteTypes(DataType a, DataType b);

// The result of a tensor of `type` with a scalar or rank-0 tensor of type `weak`, which counts only
// if it is of a higher kind (bool, integer, float, complex).
DataType PromoteWithWeak(DataType type, DataType weak);

// torch.can_cast: whether a result of type `from` may be written to an output of type `to`.
bool CanCast(DataType from, DataType to);

// As PyTorch spells it: "float32".
std::string_view NameOf(DataType type);
std::ostream& operator<<(std::ostream& out, DataType type);
std::ostream& operator<<(std::ostream& out, DataTypeSet types);

}  // namespace op
