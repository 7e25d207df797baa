#pragma once

#include "opdev/backend/backend.h"
#include "opdev/graph/program.h"

namespace opzero {

// Does what opdev/graph/program.h says, one point and one instruction at a time.
void EvaluatePlainly(const Program& program, const Geometry& geometry,
                     const KernelArguments& arguments);

}  // namespace opzero
