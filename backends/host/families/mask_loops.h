// The vector loops of masked_scatter.cc, for contiguous operands.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opzero::host {

int64_t CountSelected(const std::byte* mask, int64_t count);

struct Progress {
  int64_t visited;  // Elements of the mask and the output.
  int64_t taken;    // Elements of the source.
};

// Puts the source's elements, of `size` bytes, where the mask selects. It stops short of the end
// of the output or the source, and for some sizes does nothing; the caller does the rest.
Progress ExpandSome(std::byte* out, const std::byte* mask, int64_t count, const std::byte* source,
                    int64_t available, int64_t size);

}  // namespace opzero::host
