// Host constants reach the device in kernel parameters. Unlike a copy, that needs no pinned buffer
// to outlive the call, never waits, and is frozen by a capture.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/cuda/jit/compiler.h"
#include "opdev/backend.h"

namespace opzero::cuda {

KernelSource UploadSource(int64_t bytes);
std::unique_ptr<BoundKernel> BindUpload(int64_t bytes);

}  // namespace opzero::cuda
