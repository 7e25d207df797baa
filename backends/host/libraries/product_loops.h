// Three ways to add a block of a product to its sums. Each reads b as it lies, in any dtype.
#pragma once

#include <cstdint>

#include "backends/host/libraries/matrix.h"
#include "backends/host/loops/loop.h"

namespace opzero::host {

inline constexpr int64_t kPanelRows = 6;
inline constexpr int64_t kPanelDepth = 256;
// The widest panel of any instruction set.
inline constexpr int64_t kPanelCols = 2 * kGranule;

// sums [rows, cols] += a [rows, depth] times b [depth, cols]. Each row of sums has room for a
// multiple of kPanelCols, and each of a is filled with zeros to a multiple of kGranule.
struct ProductBlock {
  FloatRows sums;
  FloatRows a;
  Matrix b;
  Extent extent;
  int64_t depth;
  bool fresh = false;  // The sums count as zeros, whatever they hold.
};

// For few rows, at the speed of memory. The first needs b's columns contiguous, the second its
// rows.
void AddDotProducts(const ProductBlock& block);
void AddScaledRows(const ProductBlock& block);

// For many rows, with any strides of b. The depth is at most kPanelDepth, and both a and sums have
// a multiple of kPanelRows rows. It reads no zeros after a's rows.
void AddPanelProducts(const ProductBlock& block);

}  // namespace opzero::host
