// The geometry of the families' kernels, as pure functions of shapes and strides.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "backends/cuda/families/arguments.h"
#include "backends/cuda/fused/schedule.h"
#include "opdev/shape.h"

namespace opzero::cuda {

inline Divisor WideDivisor(int64_t value) {
  constexpr int kBits = 64;
  return MakeDivisor(value, kBits);
}

// The axes but `axis`, from the longest stride to the shortest, so that neighbouring lines are
// close in memory.
op::Dims OtherAxes(const op::Strides& strides, int axis);

// Numbers the combinations of `axes`, outermost first, in tensors with these strides.
Lines MakeLines(const op::Shape& shape, const op::Dims& axes,
                std::initializer_list<op::Strides> strides);

// How many consecutive lines along `axis` lie closer together than the elements of one do.
int64_t CountNeighbours(const op::Shape& shape, const op::Strides& strides, int axis);

ScanSchedule ScheduleScan(int64_t lines, int64_t length, int64_t neighbours);

}  // namespace opzero::cuda
