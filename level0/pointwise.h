#pragma once

#include <array>

#include "aclnn_kernels/cast.h"
#include "opdev/op_executor.h"

namespace l0op {

// The start of an elementwise operator: applies op::PointwiseRule, and returns the inputs converted
// to the dtype that it gives.
template <typename... Inputs>
std::array<const aclTensor*, sizeof...(Inputs)> Promoted(op::NamedTensor out,
                                                         aclOpExecutor* executor,
                                                         const Inputs&... inputs) {
  const op::DataType dtype = op::PointwiseRule(out, {inputs...});
  return {(inputs->dtype() == dtype ? inputs.value : Cast(inputs, dtype, executor))...};
}

}  // namespace l0op
