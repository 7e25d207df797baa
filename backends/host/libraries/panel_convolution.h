// Convolutions of one group on the panel loop, for weights that are not packed. Each function gives
// null for a call that is not its own, and where most of the panels or copies would be padding.
#pragma once

#include <memory>

#include "backends/host/loops/loop.h"
#include "level0/library_families.h"

namespace opzero::host {

// The forward pass, or the data gradient.
std::unique_ptr<BoundKernel> BindConvolutionOnPanels(const LibraryCall& call);
// In two dimensions, of an x with contiguous rows.
std::unique_ptr<BoundKernel> BindWeightGradientOnPanels(const LibraryCall& call);

constexpr bool FillsPanels(int64_t columns) {
  return 4 * columns >= 3 * RoundUp(columns, kGranule);
}

}  // namespace opzero::host
