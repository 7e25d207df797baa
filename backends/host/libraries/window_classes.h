// Which taps of a convolution's window meet which pixels along one axis. Pixels that the same taps
// meet form a class, so that no product is made with padding, or with the gaps of a stride.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/host/threads.h"

namespace opzero::host {

// The source is x and the result y, or if it is transposed, as for a data gradient, the reverse.
struct WindowAxis {
  // The source's pixels under these of the result, which reach into the padding.
  Range Under(Range pixels) const;
  int64_t reach() const { return dilation * (window - 1); }

  int64_t source = 1;
  int64_t result = 1;
  int64_t window = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool transposed = false;
};

struct Progression {
  int64_t operator[](int64_t i) const { return first + i * step; }

  int64_t first = 0;
  int64_t step = 1;
};

struct AxisClass {
  // The numbers of its members that lie among these pixels of the result.
  Range MembersIn(Range pixels) const;

  int64_t member_count = 0;
  Progression members;
  Progression sources;  // Under each member's first tap.
  int64_t tap_count = 0;
  Progression taps;
  int64_t source_step = 0;  // From one tap to the next.
};

// The time that it takes grows with the window's reach, the padding and the stride.
std::vector<AxisClass> ClassesAlong(const WindowAxis& axis);

// With every tap, for a source that has its padding. The axis is not transposed.
AxisClass WholeClass(const WindowAxis& axis);

}  // namespace opzero::host
