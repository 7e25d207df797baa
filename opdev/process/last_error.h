// Where errors stop being exceptions: the calling thread's last failure.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "opdev/error.h"

namespace opzero {

// The exception being handled, whatever its type, with "context: " before its message.
op::Error CurrentError(std::string_view context);

// Makes the error the thread's last failure, and returns its status.
aclnnStatus RecordError(const op::Error& error) noexcept;
aclnnStatus RecordCurrentError(std::string_view context) noexcept;

// Valid until the thread's next failure; empty before its first.
const char* LastErrorMessage();
// The status of the thread's last failure, which reading clears.
aclnnStatus TakeLastErrorStatus();

// The body of every C function.
template <typename Body>
aclnnStatus Guard(std::string_view function, Body&& body) noexcept {
  try {
    body();
    return ACL_SUCCESS;
  } catch (...) {
    return RecordCurrentError(function);
  }
}

// A kernel that meets bad data (an index out of range) stores a code in its stream's fault word.
// The same text always gets the same code, which is never 0.
uint32_t FaultCode(std::string_view text);
std::string FaultText(uint32_t code);

}  // namespace opzero
