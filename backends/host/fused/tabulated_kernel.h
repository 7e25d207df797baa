// A costly function of one 16-bit value, such as an activation, has only 65,536 results. For a
// large tensor each launch computes them all, by the same steps and so to the same bits, and looks
// them up.
#pragma once

#include <memory>

#include "opdev/backend/backend.h"

namespace opzero::host {

// Null if the program has no such function.
std::unique_ptr<FusedKernel> CompileTabulated(const Program& program);

}  // namespace opzero::host
