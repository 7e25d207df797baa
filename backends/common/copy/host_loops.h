#pragma once

#include "backends/common/copy/strided_copy.h"

namespace opzero::copy {

// Copies and casts in the calling thread. Both sides are host memory, and do not overlap.
void RunOnHost(const StridedCopy& copy);

}  // namespace opzero::copy
