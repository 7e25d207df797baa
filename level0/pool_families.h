// The kernel families that slide a window, described as those of families.h are. Their one input is
// [C, H, W] or [N, C, H, W].
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "level0/pool.h"
#include "opdev/kernel.h"

namespace opzero {

// The attributes of a pool or an unfold start with the fields of these, in order.
using WindowAxes = std::array<l0op::WindowAxis, 2>;
inline constexpr size_t kWindowAttributes = 10;

inline WindowAxes WindowAxesOf(const op::KernelCall& call) {
  const auto axis = [](const int64_t* at) {
    return l0op::WindowAxis{at[0], at[1], at[2], at[3], at[4]};
  };
  return {axis(call.attributes.data()), axis(&call.attributes[kWindowAttributes / 2])};
}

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
  static PoolCall Of(const op::KernelCall& call) {
    return {WindowAxesOf(call), static_cast<PoolKind>(call.attributes[kWindowAttributes]),
            call.attributes[kWindowAttributes + 1]};
  }

  WindowAxes axes;
  PoolKind kind;
  int64_t divisor;  // Of an average, unless it is 0.
};

// The input is of any dtype. The output is [N, C * taps, windows], without N if the input is, and
// has zeros for the padding.
struct UnfoldCall {
  static constexpr const char* kName = "unfold";
  static UnfoldCall Of(const op::KernelCall& call) {
    return {WindowAxesOf(call),
            {call.attributes[kWindowAttributes], call.attributes[kWindowAttributes + 1]}};
  }

  WindowAxes axes;
  l0op::PlaneSize windows;
};

// Nearest-neighbour resizing, for any dtype. The output has the input's rank, and gives the size.
inline constexpr const char* kNearestFamily = "nearest";

}  // namespace opzero
