// Joins the arithmetic steps of a pass into chains: see loops/chain.h.
#pragma once

#include <vector>

#include "backends/host/fused/nodes.h"
#include "backends/host/fused/schedule.h"

namespace opzero::host {

// Gives terms to each step that a chain can do, removes those that the next one takes in, and marks
// the loads and spreads that only chains use. Registers are not yet allocated.
void FormChains(const std::vector<Node>& nodes, Stage& stage);

}  // namespace opzero::host
