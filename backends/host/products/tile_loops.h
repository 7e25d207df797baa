// Converting and multiplying tiles.
#pragma once

#include <cstdint>

#include "backends/host/products/tile.h"

namespace opzero::host::products {

// The left side of a product. It is read an element at a time, so either axis may be the dense one.
struct Factors {
  static Factors RowsOf(const Tile& tile) { return {tile.data, tile.stride, 1}; }
  static Factors ColumnsOf(const Tile& tile) { return {tile.data, 1, tile.stride}; }

  const float* data;
  int64_t row_stride;
  int64_t depth_stride;
};

struct ProductSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

struct TileLoops {
  // Each row is followed by zeros up to a whole granule, which the next row may overwrite.
  void (*widen)(Tile out, const Matrix& in, int64_t rows, int64_t columns);
  // Rounds `columns` values into the first row of `out`.
  void (*narrow)(const Matrix& out, const float* in, int64_t columns);
  // sums += a b, with the columns rounded up to a granule.
  void (*add_product)(Tile sums, Factors a, Tile b, ProductSize size);
  // sums += a transpose(b), with the depth rounded up to a granule and the columns to 4.
  void (*add_dots)(Tile sums, Tile a, Tile b, ProductSize size);
};

TileLoops FindTileLoops();

}  // namespace opzero::host::products
