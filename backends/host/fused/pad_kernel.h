// A kernel that only copies a padded tensor, as one loop over its rows.
#pragma once

#include <memory>

#include "opdev/backend/backend.h"

namespace opzero::host {

// Null unless that is all it does, on contiguous rows that are mostly not padding.
std::unique_ptr<BoundKernel> BindPad(const Program& program, const Geometry& geometry);

}  // namespace opzero::host
