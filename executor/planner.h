#pragma once

#include "executor/plan.h"
#include "executor/sketch.h"
#include "opdev/backend.h"

namespace opzero {

Plan MakePlan(const Sketch& sketch, const Backend& backend);

}  // namespace opzero
