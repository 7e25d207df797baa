// The inner loops of pooling.
#pragma once

#include <cstdint>

#include "backends/host/families/family.h"
#include "opdev/data_type.h"

namespace opzero::host {

// Windows of one size that are equally spaced: those of neighbouring channels or columns.
struct WindowRun {
  // Distances, in elements.
  struct Steps {
    int64_t window;
    int64_t row;
    int64_t column;
  };

  int64_t count;
  int64_t rows;  // Of taps.
  int64_t columns;
  const std::byte* in;  // The first window's first tap.
  Steps steps;
  Strided out;
  double divisor;

  // The same taps as positions in their planes.
  int64_t position;
  Steps position_steps;
  Strided indices;
};

enum class PoolResult : uint8_t { kAverage, kMax, kMaxAndIndex };

using PoolLoop = void (*)(const WindowRun& run);

// An average adds each row of taps and then the rows, so its bits do not depend on the layout.
PoolLoop FindPoolLoop(op::DataType dtype, PoolResult result);

}  // namespace opzero::host
