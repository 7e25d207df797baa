// A convolution of any pass on oneDNN.
#pragma once

#include <memory>

#include "level0/library_families.h"

namespace opzero::host {

// Null if oneDNN would serve the call badly, or cannot compile.
std::unique_ptr<BoundKernel> BindConvolutionOnOneDnn(const LibraryCall& call);

}  // namespace opzero::host
