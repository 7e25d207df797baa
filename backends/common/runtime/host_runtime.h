#pragma once

#include "opdev/backend/device.h"

namespace opzero::runtime {

// One device, whose memory is the host's and whose streams run work in the calling thread.
Runtime& HostRuntime();

}  // namespace opzero::runtime
