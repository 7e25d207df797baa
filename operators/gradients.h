// What the backward operators share.
#pragma once

#include <array>

#include "aclnn_kernels/assign.h"
#include "opdev/op_executor.h"

namespace opzero {

// Those of the input, the weight and the bias.
inline constexpr size_t kGradients = 3;

// `wanted` has a flag for each output. One that is not wanted may be null, and is left alone.
inline void ExpectWanted(op::Named<const aclBoolArray*> wanted,
                         const std::array<op::NamedTensor, kGradients>& outputs) {
  op::Require(wanted->values.size() == kGradients, wanted.name, " has ", wanted->values.size(),
              " flags, but must have ", kGradients);
  for (size_t i = 0; i < kGradients; ++i) {
    op::Require(!wanted->values[i] || outputs[i] != nullptr, outputs[i].name,
                " is null, but wanted");
  }
}

inline void AssignWanted(const aclBoolArray* wanted,
                         const std::array<const aclTensor*, kGradients>& gradients,
                         const std::array<const aclTensor*, kGradients>& outputs,
                         aclOpExecutor* executor) {
  for (size_t i = 0; i < kGradients; ++i) {
    if (wanted->values[i]) l0op::Assign(gradients[i], outputs[i], executor);
  }
}

}  // namespace opzero
