// Stands in for NCCL. Only non-blocking communicators exist.
#pragma once

#include "backends/cuda/optional/nccl_abi.h"

namespace opzero::cuda_sim {

const cuda::nccl::Functions& NcclFunctions();

}  // namespace opzero::cuda_sim
