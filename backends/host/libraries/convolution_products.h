// A convolution of any pass as a sum of matrix products, for geometries that oneDNN serves badly.
// It visits only the products that meet x, so strides, paddings and dilations cost nothing.
#pragma once

#include <memory>

#include "opdev/backend/library.h"

namespace opzero::host {

std::unique_ptr<BoundKernel> BindConvolutionByProducts(const LibraryCall& call);

}  // namespace opzero::host
