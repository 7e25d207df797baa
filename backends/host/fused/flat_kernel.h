// A kernel that is one loop over scalars and contiguous tensors, or long contiguous rows of them.
// It needs no tiles or registers, and so starts in a few nanoseconds.
#pragma once

#include <memory>
#include <span>

#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

// Null if the kernel is anything more.
std::unique_ptr<BoundKernel> BindFlat(const Schedule& schedule, std::span<const Use> uses,
                                      const Geometry& geometry);

}  // namespace opzero::host
