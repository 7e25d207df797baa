// The kernel families that slide a window, described as those of families.h are. Their one input is
// [C, H, W] or [N, C, H, W].
#pragma once

#include <array>
#include <cstdint>

#include "level0/family_arguments.h"
#include "level0/pool.h"

namespace opzero {

using WindowAxes = std::array<l0op::WindowAxis, 2>;

enum class PoolKind : uint8_t {
  // NaN if any tap is, and minus infinity if there is none. A second output, if there is one, gets
  // the position in the plane of the last NaN or else of the first maximum, as int32 or int64.
  kMax,
  kAverage,             // Over the taps in the input.
  kAverageWithPadding,  // Over those in the padding too.
  kAdaptiveAverage,     // The output's shape gives the windows.
};

// The input is of a float dtype. The output has its dtype and rank, and says how many windows there
// are. 16-bit floats accumulate in float32.
struct PoolCall {
  static constexpr const char* kName = "pool";

  WindowAxes axes;
  PoolKind kind;
  int64_t divisor;  // Of an average, unless it is 0.
};

// The input is of any dtype. The output is [N, C * taps, windows], without N if the input is, and
// has zeros for the padding.
struct UnfoldCall {
  static constexpr const char* kName = "unfold";

  WindowAxes axes;
  l0op::PlaneSize windows;
};

// Nearest-neighbour resizing, for any dtype. The output has the input's rank, and gives the size.
struct NearestCall {
  static constexpr const char* kName = "nearest";
};

}  // namespace opzero
