// The host's view of product_arguments.inc.
#pragma once

#include <cstdint>

#include "backends/cuda/fused/parameters.h"
#include "opdev/data_type.h"
#include "opdev/kernel.h"

namespace opzero::cuda {

#include "backends/cuda/families/product_arguments.inc"

inline FloatFormat FloatFormatOf(op::DataType dtype) {
  if (dtype == op::DataType::kFloat16) return FloatFormat::kHalf;
  return dtype == op::DataType::kBFloat16 ? FloatFormat::kBrain : FloatFormat::kSingle;
}

// Null for an operand that the call lacks.
template <typename Operand>
void* AddressIfPresent(const Operand& operand, const op::KernelLaunch& launch) {
  return operand.present() ? launch.addresses[operand.slot] : nullptr;
}

}  // namespace opzero::cuda
