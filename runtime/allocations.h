// The memory and address ranges that callers hold, by address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "opdev/backend/device.h"

namespace opzero::runtime {

struct Allocation {
  enum Kind : uint8_t { kDevice, kPinned, kReserved };

  Block block;
  size_t bytes;
  Kind kind;
  int device;
};

// Returns its address.
void* AddAllocation(const Allocation& allocation);
// Fails unless a live allocation of this kind starts at `address`.
Block TakeAllocation(const void* address, Allocation::Kind kind);
// The allocation that contains `address`.
std::optional<Allocation> FindAllocation(const void* address);

// Memory that neither opzero nor the native runtime knows, and that may be gone after the call.
bool IsPageable(const void* address);

}  // namespace opzero::runtime
