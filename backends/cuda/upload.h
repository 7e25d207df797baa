// Host constants reach the device in kernel parameters. Unlike a copy, that needs no pinned buffer
// to outlive the call, never waits, and is frozen by a capture.
#pragma once

#include <cstdint>
#include <memory>

#include "opdev/backend/backend.h"

namespace opzero::cuda {

std::unique_ptr<BoundKernel> BindUpload(int64_t bytes);

}  // namespace opzero::cuda
