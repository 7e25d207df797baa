// A convolution of one group as a product whose rows are windows, with its weight in panels.
#pragma once

#include <memory>

#include "level0/library_families.h"

namespace opzero::host {

// For a weight that is not packed, which each launch copies to the workspace. Null for a weight
// gradient, for several groups, and where most of the panels or of the copies would be padding.
std::unique_ptr<BoundKernel> BindConvolutionOnPanels(const LibraryCall& call);

}  // namespace opzero::host
