#pragma once

#include <cstdint>

namespace opzero::copy {

// What moves and converts the elements in a device's memory.
enum class Engine : uint8_t {
  kHostLoops,      // Devices use host memory, and the back end has no kernels.
  kHostKernels,    // Devices use host memory.
  kDeviceKernels,  // Devices lie across a bus.
};

// Defined by the flavor that is linked.
Engine ActiveEngine();

}  // namespace opzero::copy
