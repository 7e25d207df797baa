// The ways to run a quantised matmul. Each that may be null then leaves it to the general kernels.
#pragma once

#include <memory>

#include "backends/cuda/families/products.h"
#include "backends/cuda/libraries/staging.h"
#include "level0/quantized_families.h"
#include "opdev/backend/backend.h"

namespace opzero::cuda {

#include "backends/cuda/families/quantized_matmul_arguments.inc"

// With all but what a kernel's own schedule decides.
QuantizedArguments QuantizedArgumentsOf(const QuantizedProblem& call,
                                        const op::KernelLaunch& launch);

// For any dtypes, strides and addresses. One launch, and no weight is rounded below float32.
std::unique_ptr<BoundKernel> BindGeneralQuantized(const QuantizedProblem& call);

// For a few 16-bit rows, and a weight with dense columns of whole chunks.
std::unique_ptr<BoundKernel> BindQuantizedDecoding(const QuantizedProblem& call);

// For 16-bit rows that cuBLASLt can read. It rounds panels of the weight to their dtype.
std::unique_ptr<BoundKernel> BindQuantizedPanels(const QuantizedProblem& call,
                                                 const libraries::StagingLimits& limits = {});

}  // namespace opzero::cuda
