// The general form of a fused kernel: threads that each interpret its steps over tiles.
#pragma once

#include <memory>

#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

// The schedule must outlive the result.
std::unique_ptr<BoundKernel> BindTiled(const Schedule& schedule, Tiling tiling);

}  // namespace opzero::host
