// The host's view of the families' kernel parameters.
#pragma once

#include <cstdint>

#include "backends/cuda/fused/parameters.h"

namespace opzero::cuda {

#include "backends/cuda/families/arguments.inc"

}  // namespace opzero::cuda
