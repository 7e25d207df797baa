#pragma once

#include "opdev/operator.h"

namespace opzero {

// A result has not the shape of the tensor that it should update.
struct InPlaceMismatch : op::Error {
  InPlaceMismatch(const std::string& message, const op::Shape& updated)
      : Error(ACLNN_ERR_PARAM_INVALID, message), updated(updated) {}

  op::Shape updated;
};

// Applies each parameter's options and runs the definition's body, as often as the form asks.
void RunBody(const op::OperatorInfo& info, std::span<void* const> arguments,
             aclOpExecutor* executor);

}  // namespace opzero
