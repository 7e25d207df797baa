// CUDA's virtual memory, which only the driver API offers.
#pragma once

#include <cstddef>
#include <memory>

#include "opdev/backend/device.h"

namespace opzero::cuda {

size_t MappingGranularity(int device);
runtime::Block ReserveAddresses(int device, size_t bytes, size_t alignment);
std::unique_ptr<runtime::PhysicalMemory> NewPhysicalMemory(int device, size_t bytes);

}  // namespace opzero::cuda
