#pragma once

#include "opdev/backend.h"
#include "opdev/program.h"

namespace opzero::host {

// Does what opdev/program.h says, one point and one instruction at a time.
void EvaluatePlainly(const Program& program, const Geometry& geometry,
                     const KernelArguments& arguments);

}  // namespace opzero::host
