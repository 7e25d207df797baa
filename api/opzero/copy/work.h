// A copy as work for a stream. Its two sides do not overlap.
#pragma once

#include "backends/common/copy/strided_copy.h"
#include "runtime/queues.h"

namespace opzero::copy {

// One of the back end's fused kernels. The queue's device can reach both sides.
void QueueKernel(const StridedCopy& copy, runtime::Queue& queue);

// For a flavor whose streams run their work on the host.
void QueueHostLoops(const StridedCopy& copy, runtime::Queue& queue);

}  // namespace opzero::copy
