// Ways to add a block of a product to its sums: for a b in memory, which they read as it lies and
// in any dtype, and for factors that are float32 in the cache. Many rows take panels.h.
#pragma once

#include <cstdint>

#include "backends/host/loops/loop.h"
#include "backends/host/matrices/matrix.h"

namespace opzero::host {

inline constexpr int64_t kSumsColumnUnit = 2 * kGranule;

// sums [rows, cols] += a [rows, depth] times b [depth, cols]. Each row of sums has room for a
// multiple of kSumsColumnUnit, and each of a is filled with zeros to a multiple of kGranule.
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

// The left side of a product. It is read an element at a time, so either axis may be the dense one.
struct Factors {
  static Factors RowsOf(const FloatRows& rows) { return {rows.data, rows.stride, 1}; }
  static Factors ColumnsOf(const FloatRows& rows) { return {rows.data, 1, rows.stride}; }

  const float* data;
  int64_t row_stride;
  int64_t depth_stride;
};

// With more rows than this, it pays to transpose them so that each has a vector lane.
inline constexpr int64_t kMostUntransposedRows = 12;

// sums += a b, with the columns rounded up, at most to a granule. `fresh` is as in ProductBlock.
void AddCachedProduct(FloatRows sums, Factors a, FloatRows b, Extent extent, int64_t depth,
                      bool fresh = false);
// sums += a transpose(b), with the depth rounded up to a granule and the columns to 4.
void AddCachedDots(FloatRows sums, FloatRows a, FloatRows b, Extent extent, int64_t depth);

}  // namespace opzero::host
