#pragma once

#include "executor/planner/plan.h"
#include "executor/planner/sketch.h"
#include "opdev/backend/backend.h"

namespace opzero {

Plan MakePlan(const Sketch& sketch, const Backend& backend);

}  // namespace opzero
