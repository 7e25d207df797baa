// Finds the box that a write's kernel runs over.
#pragma once

#include "executor/planner/placement.h"

namespace opzero {

struct PlacedWrite : Write {
  Domain domain;
  AxisMap axes;          // From the value's axes to the domain's.
  bool per_row = false;  // It has one element for each row of the domain.
};

// The input of the first reduction that the write can share a kernel with, or else its own shape.
PlacedWrite FindDomain(const Sketch& sketch, const Placement& placement, const Write& write);

}  // namespace opzero
