// The loops of a depthwise convolution. Their vectors run along the channels if those are last, and
// otherwise along a row of pixels.
#pragma once

#include <cstdint>
#include <span>

#include "backends/host/matrices/matrix.h"

namespace opzero::host {

// One position in a window.
struct Tap {
  int64_t offset;  // From the start of a row of x.
  int64_t number;  // Of its row of weights.
};

// Rows of y, each of which is the sum over the taps of a row of x times weights.
struct TappedRows {
  const float* x;
  float* y;
  std::span<const int64_t> x_rows;  // Where each starts.
  const int64_t* y_rows;
  std::span<const Tap> taps;
  int64_t cols;  // At least a granule.
};

// Sets y. A tap has a weight for each column, or with a stride of 1, one for them all.
void SumTaps(const TappedRows& rows, FloatRows weights);

// Reads y, and adds its products with x over the rows to a sum for each tap and column.
void AddTapGradients(const TappedRows& rows, FloatRows sums);

}  // namespace opzero::host
