// How a copy gets from one kind of memory to another. docs/runtime.md has the table.
#pragma once

#include <cstdint>

#include "backends/common/copy/strided_copy.h"
#include "runtime/queues.h"

namespace opzero::copy {

// Whether the caller waits for the queue afterwards, so that waiting earlier costs nothing.
enum class Mode : uint8_t { kBlocking, kAsync };

// Queues or does the copy. It refuses before it has written or recorded anything.
void Route(const StridedCopy& copy, runtime::Queue& queue, Mode mode);

}  // namespace opzero::copy
