#pragma once

#include "opdev/operator.h"

namespace opzero {

// Applies each parameter's options and runs the definition's body, as often as the form asks.
void RunBody(const op::OperatorInfo& info, std::span<void* const> arguments,
             aclOpExecutor* executor);

}  // namespace opzero
