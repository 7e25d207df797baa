#include "api/opzero/fused_ops/pack.h"

#include <cmath>
#include <cstring>

#include "opdev/process/last_error.h"

namespace {

using op::DataType;
using op::Require;
using opzero::Guard;
using opzero::fused::IsPointer;
using opzero::fused::kFirstScalar;
using opzero::fused::Label;
using opzero::fused::NameOf;

static_assert(sizeof(size_t) == sizeof(uint64_t));

op::Scalar ReadScalar(Label label, const void* value) {
  if (label == OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES) {
    return op::Scalar::FromBytes(value, DataType::kUInt64);
  }
  if (label == OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT) {
    const op::Scalar count = op::Scalar::FromBytes(value, DataType::kInt64);
    Require(count.ToInt64() > 0, NameOf(label), " is ", count, ", but must be positive");
    return count;
  }
  const op::Scalar number = op::Scalar::FromBytes(value, DataType::kFloat64);
  Require(std::isfinite(number.ToDouble()) && number.ToDouble() >= 0, NameOf(label), " is ", number,
          ", but must be finite and not negative");
  return number;
}

}  // namespace

void* opzVariantPack::Address(Label label) const {
  void* const address = addresses.at(label);
  Require(address != nullptr, NameOf(label), " is unset or null, but the plan needs it");
  return address;
}

const op::Scalar& opzVariantPack::Scalar(Label label) const {
  const std::optional<op::Scalar>& scalar = scalars[label - kFirstScalar];
  if (!scalar) op::Fail(NameOf(label), " is unset");
  return *scalar;
}

aclnnStatus opzCreateVariantPack(opzFusedOp op, opzVariantPack** pack) {
  return Guard(__func__, [&] {
    Require(pack != nullptr, "pack is null");
    *pack = new opzVariantPack{&opzero::fused::OperationOf(op)};
  });
}

aclnnStatus opzDestroyVariantPack(opzVariantPack* pack) {
  delete pack;
  return ACL_SUCCESS;
}

aclnnStatus opzSetVariantParam(opzVariantPack* pack, opzVariantParamLabel label, void* value) {
  return Guard(__func__, [&] {
    Require(pack != nullptr, "pack is null");
    pack->operation->RequireTakes(label);
    if (IsPointer(label)) {
      pack->addresses[label] = value;
      return;
    }
    Require(value != nullptr, "value is null for ", NameOf(label));
    pack->scalars[label - kFirstScalar] = ReadScalar(label, value);
  });
}

aclnnStatus opzGetVariantParam(const opzVariantPack* pack, opzVariantParamLabel label,
                               void* value) {
  return Guard(__func__, [&] {
    Require(pack != nullptr, "pack is null");
    pack->operation->RequireTakes(label);
    Require(value != nullptr, "value is null for ", NameOf(label));
    if (IsPointer(label)) {
      *static_cast<void**>(value) = pack->addresses[label];
      return;
    }
    const op::Scalar& scalar = pack->Scalar(label);
    std::memcpy(value, scalar.bits().words.data(), op::SizeOf(scalar.dtype()));
  });
}
