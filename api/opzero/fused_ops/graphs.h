// The seven operations as level-0 calls.
#pragma once

#include <array>

#include "api/opzero/fused_ops/problem.h"

namespace opzero::fused {

// By IndexOf a label; null for one that is absent. A scalar is a float64 tensor of rank 0.
using Operands = std::array<const aclTensor*, kLabelCount>;

void RecordGraph(const Problem& problem, const Operands& operands, aclOpExecutor* executor);

}  // namespace opzero::fused
