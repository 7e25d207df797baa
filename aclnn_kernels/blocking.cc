#include "aclnn_kernels/blocking.h"

#include <algorithm>
#include <numeric>

#include "opdev/error.h"

namespace opzero {
namespace {

using op::Format;

constexpr int64_t kRowBlock = 16;

int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

Value PadEnds(Graph& graph, Value value, const op::Shape& shape) {
  return graph.Pad(value, op::Dims::Filled(shape.size(), 0), shape, PadMode::kConstant,
                   graph.Zeros({}, graph.dtype(value)));
}

Value CropEnds(Graph& graph, Value value, const op::Shape& shape) {
  return graph.Slice(value, op::Dims::Filled(shape.size(), 0), op::Dims::Filled(shape.size(), 1),
                     shape);
}

}  // namespace

Blocking::Blocking(const op::Shape& shape, Format format, int64_t block_length, int64_t groups)
    : shape_(shape), block_length_(block_length) {
  const int rank = shape.size();
  const bool weights = format == Format::kFractalZ || format == Format::kFractalZ3D;
  const op::Shape leading(std::span(shape.data(), rank - 2));
  if (format == Format::kFractalNZ) {
    batch_ = op::NumElements(leading);
    rows_ = shape[rank - 2];
    columns_ = shape[rank - 1];
  } else {
    batch_ = shape[0];
    columns_ = shape[1];
    depth_ = rank == 5 ? shape[2] : 1;
    area_ = shape[rank - 2] * shape[rank - 1];
  }
  if (weights) {
    batch_ = std::max<int64_t>(groups, 1);
    op::Require(shape[0] % batch_ == 0, "groups is ", groups, ", which does not divide the ",
                shape[0], " output channels");
    rows_ = shape[0] / batch_;
    // The fewest groups whose channels fill whole blocks on both sides.
    if (rows_ != 0 && columns_ != 0) {
      diagonal_ = std::min(batch_, std::lcm(block_length / std::gcd(columns_, block_length),
                                            kRowBlock / std::gcd(rows_, kRowBlock)));
    }
  }
  tile_sets_ = CeilDiv(batch_, diagonal_);
  column_blocks_ = CeilDiv(diagonal_ * columns_, block_length);
  const int64_t row_blocks = CeilDiv(diagonal_ * rows_, kRowBlock);
  if (weights || format == Format::kFractalNZ) {
    padded_rows_ = op::NumElements({row_blocks, kRowBlock});
    storage_shape_ =
        weights ? op::Shape{op::NumElements({tile_sets_, depth_, column_blocks_, area_})} : leading;
    if (!weights) storage_shape_.push_back(column_blocks_);
    storage_shape_.push_back(row_blocks);
    storage_shape_.push_back(kRowBlock);
  } else {
    storage_shape_ = shape;
    storage_shape_.erase(1);
    storage_shape_.insert(rank - 3, column_blocks_);
  }
  storage_shape_.push_back(block_length);
}

Value Blocking::Pack(Graph& graph, Value value) const {
  if (op::NumElements(storage_shape_) == 0) return graph.Zeros(storage_shape_, graph.dtype(value));
  value = graph.Reshape(value, Tiles(batch_, 1));
  if (diagonal_ > 1) {
    const op::Shape diagonals = Diagonals();
    op::Shape single = diagonals;
    single[3] = 1;
    value = graph.Reshape(PadEnds(graph, value, Tiles(tile_sets_ * diagonal_, 1)), single);
    const Value row_group = graph.Index(diagonals, 1);
    const Value own = graph.Apply(op::Primitive::kEqual, row_group, graph.Index(diagonals, 3));
    const Value zero = graph.Zeros({}, graph.dtype(value));
    value = graph.Apply(op::Primitive::kSelect, own, graph.Broadcast(value, diagonals), zero);
    value = graph.Reshape(value, Tiles(tile_sets_, diagonal_));
  }
  value = graph.Reshape(PadEnds(graph, value, PaddedTiles()),
                        {tile_sets_, padded_rows_, column_blocks_, block_length_, depth_, area_});
  return graph.Reshape(graph.Permute(value, {0, 4, 2, 5, 1, 3}), storage_shape_);
}

Value Blocking::Unpack(Graph& graph, Value storage) const {
  if (op::NumElements(shape_) == 0) return graph.Zeros(shape_, graph.dtype(storage));
  Value value = graph.Reshape(
      storage, {tile_sets_, depth_, column_blocks_, area_, padded_rows_, block_length_});
  value = graph.Reshape(graph.Permute(value, {0, 4, 2, 5, 1, 3}), PaddedTiles());
  value = CropEnds(graph, value, Tiles(tile_sets_, diagonal_));
  if (diagonal_ > 1) {
    op::Shape single = Diagonals();
    single[3] = 1;
    const Value row_group = graph.Index(single, 1);
    value = graph.Gather(graph.Reshape(value, Diagonals()), 3, AxisMap::Identity(single.size()),
                         row_group, {});
    value =
        CropEnds(graph, graph.Reshape(value, Tiles(tile_sets_ * diagonal_, 1)), Tiles(batch_, 1));
  }
  return graph.Reshape(value, shape_);
}

}  // namespace opzero
