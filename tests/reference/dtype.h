// Element types and PyTorch's promotion rules.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "acl/acl_base.h"

namespace ref {

inline constexpr std::array kAllTypes = {ACL_BOOL,   ACL_INT8,      ACL_INT16,     ACL_INT32,
                                         ACL_INT64,  ACL_UINT8,     ACL_UINT16,    ACL_UINT32,
                                         ACL_UINT64, ACL_FLOAT16,   ACL_BF16,      ACL_FLOAT,
                                         ACL_DOUBLE, ACL_COMPLEX64, ACL_COMPLEX128};
inline constexpr std::array kRealTypes = {
    ACL_BOOL,   ACL_INT8,   ACL_INT16,   ACL_INT32, ACL_INT64, ACL_UINT8, ACL_UINT16,
    ACL_UINT32, ACL_UINT64, ACL_FLOAT16, ACL_BF16,  ACL_FLOAT, ACL_DOUBLE};
inline constexpr std::array kFloatTypes = {ACL_FLOAT16, ACL_BF16, ACL_FLOAT, ACL_DOUBLE};
// Enough for an op that only moves data.
inline constexpr std::array kTypeOfEachSize = {ACL_UINT8, ACL_BF16, ACL_FLOAT, ACL_INT64,
                                               ACL_COMPLEX128};

// In the order of promotion.
enum class Kind : uint8_t { kBool, kInteger, kFloat, kComplex };

Kind KindOf(aclDataType dtype);
bool IsSigned(aclDataType dtype);
int64_t SizeOf(aclDataType dtype);
std::string_view NameOf(aclDataType dtype);

// The type of a complex number's parts; any other type is its own.
aclDataType PartType(aclDataType dtype);
// float32 for the 16-bit floats.
aclDataType ComputeType(aclDataType dtype);
// The gap between 1 and the next number of a floating or complex type.
double Epsilon(aclDataType dtype);

// torch.promote_types, for a pair that it accepts.
aclDataType PromoteTypes(aclDataType a, aclDataType b);
// `weak` belongs to a rank-0 tensor or a scalar, and counts only if it is of a higher kind.
aclDataType PromoteWithWeak(aclDataType strong, aclDataType weak);

}  // namespace ref
