// Routines: neighbouring steps that run as one compiled loop.
#pragma once

#include <span>
#include <vector>

#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"

namespace opzero::host {

// Gathers the steps of the stages into routines, before the passes' registers are allocated.
void FormRoutines(const std::vector<Node>& nodes, Tier tier, std::span<Stage> stages);

// Gives the tiling a loop for each routine, which depends on which inputs repeat along the tiles'
// rows. Returns false if the system forbids that.
bool CompileRoutines(const Schedule& schedule, Tiling& tiling);

}  // namespace opzero::host
