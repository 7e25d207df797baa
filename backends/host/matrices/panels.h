// The product of many rows with a matrix that lies in panels: a granule of columns each, whose rows
// are dense, one after another. The layout is the same for every instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "backends/host/matrices/matrix.h"

namespace opzero::host {

struct Panels {
  const float* data;
  int64_t stride;
};

// Neighbouring elements, counted from the start of a row of a.
struct DepthRun {
  int64_t offset;
  int64_t length;
  int64_t first = 0;  // The row of b that goes with the first.
};

// Evenly spaced stretches of memory.
struct Stretches {
  // Of a matrix, if either of its axes is contiguous, and else none.
  static Stretches Of(const Matrix& matrix, Extent extent);
  static Stretches Of(const Panels& b, int64_t panels, int64_t depth);

  const std::byte* first = nullptr;
  int64_t count = 0;
  int64_t bytes = 0;
  int64_t pitch = 0;
};

// sums += a b. A row of a may start anywhere and come in pieces, as a convolution's window does.
struct PanelProduct {
  FloatRows sums;                     // With whole panels' columns.
  const int64_t* sum_rows = nullptr;  // Where each starts, if they are not evenly spaced.
  bool fresh;                         // The sums count as zeros, whatever they hold.
  const float* a;
  std::span<const int64_t> rows;  // Where each starts.
  std::span<const DepthRun> runs;
  Panels b;
  int64_t panels;
  Stretches upcoming;  // To be fetched meanwhile.
  // The bytes from each sum to an element that the epilogue will read with it, to be fetched too.
  int64_t companion = 0;
};

inline int64_t Distance(const std::byte* from, const std::byte* to) {
  return reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from);
}

// Every few rows, while their sums are still in the cache, it tells `done` how many are.
void AddPanelProduct(
    const PanelProduct& product, absl::FunctionRef<void(int64_t)> done = [](int64_t) {});

// Copies b [depth, cols], of any strides and dtype, to `to`. Zeros fill the last panel.
Panels PackPanels(float* to, const Matrix& b, Extent extent);

}  // namespace opzero::host
