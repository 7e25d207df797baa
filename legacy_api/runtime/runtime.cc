#include "backends/common/runtime/host_runtime.h"
#include "opdev/device.h"

namespace opzero {

runtime::Runtime& ActiveRuntime() { return runtime::HostRuntime(); }

}  // namespace opzero
