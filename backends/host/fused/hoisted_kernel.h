// A value that depends only on broadcast tensors, such as a scale for each channel, has far fewer
// results than the kernel has points. Each launch first computes them, by the same steps and so to
// the same bits, and the rest of the program loads them.
#pragma once

#include <memory>

#include "opdev/backend/backend.h"

namespace opzero::host {

// Null if there is no such value, or too little to gain.
std::unique_ptr<BoundKernel> BindHoisted(const Program& program, const Geometry& geometry);

}  // namespace opzero::host
