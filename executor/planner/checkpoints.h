// The values that a long graph does better to write out than to compute again.
#pragma once

#include "executor/planner/placement.h"

namespace opzero {

// Makes a temporary of each value that would otherwise keep several alive across a call, as a
// running sum of products does. The workspace then does not grow with the number of calls.
void KeepOneValueAcrossCalls(const Sketch& sketch, Placement& placement);

// For a write that is too much for one kernel: the furthest value within reach through which all
// the rest flows, if there is one. A cut anywhere else would compute that rest several times.
Value FindBottleneck(const Sketch& sketch, const Placement& placement, const Write& write);

}  // namespace opzero
