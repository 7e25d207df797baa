// float32 times 16-bit weights on tensor cores, without rounding the float32. Each of its rows
// becomes three of the weights' dtype, cuBLASLt multiplies all of those at once, and a last kernel
// adds them up and applies the epilogue.
#pragma once

#include <memory>

#include "backends/cuda/libraries/product.h"
#include "backends/cuda/libraries/staging.h"

namespace opzero::cuda::libraries {

// Null for other dtypes, if a kernel of our own would do better, or if cuBLASLt refuses.
std::unique_ptr<BoundKernel> BindSplitProduct(Product product, const StagingLimits& limits = {});

}  // namespace opzero::cuda::libraries
