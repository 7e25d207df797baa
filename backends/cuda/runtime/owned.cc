#include "backends/cuda/runtime/owned.h"

#include <exception>

#include "opdev/process/log.h"

namespace opzero::cuda {

void ReleaseOn(int device, absl::FunctionRef<void()> release) noexcept {
  try {
    const DeviceScope scope(device);
    release();
  } catch (const std::exception& error) {
    // Only a device that is already lost gets here, and every other call says so.
    Log().debug("{}", error.what());
  }
}

}  // namespace opzero::cuda
