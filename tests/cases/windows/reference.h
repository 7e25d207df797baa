// Operators over the last two axes of [C, H, W] or [N, C, H, W].
#pragma once

#include <cstdint>
#include <utility>

#include "tests/reference/array.h"

namespace ref {

// Each list has an entry for the height and one for the width. `padding` may instead be top,
// bottom, left and right.
struct Window {
  Dims kernel;
  Dims stride = {1, 1};
  Dims padding = {0, 0};
  Dims dilation = {1, 1};
  bool ceil_mode = false;
};

// The maxima, and their positions as int64.
std::pair<Array, Array> MaxPool(const Array& x, const Window& window);
// Averages may be off by what Mean allows.
Array AvgPool(const Array& x, const Window& window, bool count_padding, int64_t divisor = 0);
Array AdaptiveAvgPool(const Array& x, const Dims& size);
Array Unfold(const Array& x, const Window& window);
Array UpsampleNearest(const Array& x, const Dims& size);

}  // namespace ref
