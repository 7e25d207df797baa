#include "backends/cuda/runtime/owned.h"

#include <exception>

#include "opdev/log.h"

namespace opzero::cuda {

void ReleaseOn(int device, absl::FunctionRef<void()> release) noexcept {
  try {
    const DeviceScope scope(device);
    release();
  } catch (const std::exception& error) {
    Log().warn("{}", error.what());
  }
}

}  // namespace opzero::cuda
