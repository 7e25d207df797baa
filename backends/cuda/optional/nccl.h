#pragma once

#include "backends/cuda/optional/nccl_abi.h"

namespace opzero::cuda {

// Loads NCCL, or fails by name.
const nccl::Functions& Nccl();

// Fails unless the call has succeeded or is under way.
void CheckNccl(nccl::Result result, const char* call);

}  // namespace opzero::cuda
