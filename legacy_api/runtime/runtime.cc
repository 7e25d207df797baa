#include "backends/common/copy/engine.h"
#include "backends/common/runtime/host_runtime.h"
#include "opdev/backend/device.h"

namespace opzero {

runtime::Runtime& ActiveRuntime() { return runtime::HostRuntime(); }

copy::Engine copy::ActiveEngine() { return Engine::kHostLoops; }

}  // namespace opzero
