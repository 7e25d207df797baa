// Keeps the rule that an input is read as it was before it was overwritten. Loads run as late as
// their consumers, so a store can get in their way.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "executor/planner/placement.h"

namespace opzero {

// Why a fused step's reads and writes cannot be one kernel; empty if they can.
std::string_view FindConflict(const Sketch& sketch, const Placement& placement, const Step& step);

// The loads that these steps would read too late. Copying them first mends that.
std::vector<Value> FindClobberedLoads(const Sketch& sketch, const Placement& placement,
                                      std::span<const Step> steps);

// Flags the loads that the step itself overwrites, element for element.
void MarkAliasedLoads(const Placement& placement, Step& step);

}  // namespace opzero
