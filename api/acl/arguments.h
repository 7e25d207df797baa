// Checks that many of the runtime's C functions share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "opdev/error.h"

namespace opzero::runtime {

template <typename T>
void RequireNotNull(const T* pointer, const char* name) {
  op::Require(pointer != nullptr, name, " is null");
}

// A result parameter, cleared so that a failing call leaves no stale value in it.
template <typename T>
T& Result(T* pointer, const char* name) {
  RequireNotNull(pointer, name);
  return *pointer = T{};
}

// For an enum whose values run from 0 to `last`.
inline void RequireEnum(uint32_t value, uint32_t last, const char* name) {
  op::Require(value <= last, name, " is ", static_cast<int32_t>(value), ", not 0 to ", last);
}

inline void RequireFlags(uint64_t flags, uint64_t known) {
  op::Require((flags & ~known) == 0, "flags is 0x", std::hex, flags, ", of which 0x",
              flags & ~known, " has no meaning here");
}

// The size of an allocation, rounded up. What is left of size_t above it has room for padding.
inline size_t RoundSize(size_t size, size_t unit) {
  op::Require(size > 0, "size is 0");
  if (size > std::numeric_limits<size_t>::max() / 4) {
    op::FailWith(ACL_ERROR_RT_MEMORY_ALLOCATION, size, " bytes is more than any machine has");
  }
  return (size + unit - 1) / unit * unit;
}

}  // namespace opzero::runtime
