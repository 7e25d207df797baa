// Packing into the blocked formats, and back. All five are one layout: a tensor seen as
// [batch, rows, columns, depth, area] is stored as [batch, depth, columns / C0, area, rows, C0].
#pragma once

#include "opdev/graph/graph.h"
#include "opdev/tensor.h"

namespace opzero {

class Blocking {
 public:
  // `shape` is in the order NCHW or NCDHW, or for FRACTAL_NZ its own.
  Blocking(const op::Shape& shape, op::Format format, int64_t block_length, int64_t groups);

  const op::Shape& storage_shape() const { return storage_shape_; }

  Value Pack(Graph& graph, Value value) const;
  Value Unpack(Graph& graph, Value storage) const;

 private:
  // [batch, rows, columns, depth, area], for `count` groups along the diagonal.
  op::Shape Tiles(int64_t batch, int64_t count) const {
    return {batch, count * rows_, count * columns_, depth_, area_};
  }
  op::Shape PaddedTiles() const {
    return {tile_sets_, padded_rows_, column_blocks_ * block_length_, depth_, area_};
  }
  op::Shape Diagonals() const {
    return {tile_sets_, diagonal_, rows_, diagonal_, columns_, depth_, area_};
  }

  op::Shape shape_;
  op::Shape storage_shape_;
  int64_t block_length_;
  int64_t batch_ = 1;  // For weights, the groups.
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t depth_ = 1;
  int64_t area_ = 1;
  int64_t diagonal_ = 1;  // Groups that share one set of tiles.
  int64_t tile_sets_ = 1;
  int64_t padded_rows_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace opzero
