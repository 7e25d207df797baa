// A matmul call whose factors have one dtype, on cuBLASLt.
#pragma once

#include <memory>
#include <string>

#include "backends/cuda/libraries/product.h"
#include "opdev/backend/library.h"

namespace opzero::cuda::libraries {

// Launches would take longer than the arithmetic, which one launch of our own does for all.
bool TakesManySmallCalls(const Product& product);

// Why cuBLASLt does not take the call as it lies, or nothing.
std::string LibraryRefusal(const LibraryCall& call);

// Null if cuBLASLt refuses. A launch that it turns down later goes to a kernel of our own.
std::unique_ptr<BoundKernel> BindLibraryProduct(const LibraryCall& call);

// For int8 factors and int32 sums. `own` takes whatever cuBLASLt turns down, now or at a launch.
std::unique_ptr<BoundKernel> BindInt8Product(const LibraryCall& call,
                                             std::unique_ptr<BoundKernel> own);

}  // namespace opzero::cuda::libraries
