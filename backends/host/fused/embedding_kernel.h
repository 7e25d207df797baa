// A kernel that only copies the rows of a table that indices name, as one loop.
#pragma once

#include <memory>

#include "opdev/backend/backend.h"

namespace opzero::host {

// Null unless that is all it does, with contiguous rows of a cache line or more.
std::unique_ptr<BoundKernel> BindEmbedding(const Program& program, const Geometry& geometry);

}  // namespace opzero::host
