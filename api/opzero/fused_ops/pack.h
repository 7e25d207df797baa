#pragma once

#include <array>
#include <optional>

#include "api/opzero/fused_ops/labels.h"
#include "opdev/scalar.h"

struct opzVariantPack {
  // These fail, by name, for a label that is unset or null.
  void* Address(opzVariantParamLabel label) const;
  const op::Scalar& Scalar(opzVariantParamLabel label) const;

  const opzero::fused::Operation* operation;
  std::array<void*, opzero::fused::kPointerCount> addresses{};
  std::array<std::optional<op::Scalar>, opzero::fused::kLabelCount - opzero::fused::kPointerCount>
      scalars;
};
