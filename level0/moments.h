#pragma once

#include "opdev/op_executor.h"

namespace l0op {

struct MomentResults {
  const aclTensor* mean;
  const aclTensor* variance;  // Biased.
  const aclTensor* centred;   // x - mean, exact to more digits than the mean itself.
};

// Over `axes`, which stay with length 1, in the op::ComputeType of `x`. It takes two passes. Equal
// elements give their own value as the mean and zeros otherwise, however their sum rounds.
MomentResults Moments(const aclTensor* x, const aclIntArray* axes, aclOpExecutor* executor);

}  // namespace l0op
