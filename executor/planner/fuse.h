// Builds one kernel from writes that share a domain: maps fuse with each other, and with the
// reductions whose rows are the domain's.
#pragma once

#include <span>
#include <vector>

#include "executor/planner/domain.h"
#include "executor/planner/paths.h"

namespace opzero {

// Computed nodes in one kernel. It bounds the planner's recursion and a kernel's registers.
inline constexpr int kMaxFusedNodes = 128;

struct Fusion {
  Step step;
  // Values that could not be fused. The step reads them as temporaries, which they must become.
  std::vector<Value> cut;
};

Fusion Fuse(const Sketch& sketch, const Placement& placement, PathTable& paths, Domain domain,
            std::span<const PlacedWrite> writes, int max_nodes = kMaxFusedNodes);

}  // namespace opzero
