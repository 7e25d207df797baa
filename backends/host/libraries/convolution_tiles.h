// A convolution of any pass, cut into tiles that are all the same smaller convolution.
#pragma once

#include <array>
#include <cstdint>

#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/split.h"

namespace opzero::host {

class ConvolutionTiles {
 public:
  explicit ConvolutionTiles(const GroupedCall& call);

  // A tile's convolution. Where rows are cut, it has no padding: its pieces hang over instead.
  ConvolutionCall tile_call() const;
  op::Shape PieceShape(Tensor tensor) const;

  Tensor result() const { return result_; }

  int shares() const { return shares_; }
  // Each piece of the result is the sum of `terms` consecutive tiles.
  int64_t results() const;
  int64_t terms() const;

  // Where a tile's piece starts, which may be outside the tensor.
  op::Dims Origin(Tensor tensor, int64_t tile) const;
  // The part of that piece to read, or for the result, to write.
  Box Inside(Tensor tensor, int64_t tile) const;

 private:
  // From the slowest to the fastest in the order of tiles.
  enum Axis : uint8_t { kGroup, kFilter, kChannel, kImage, kBand, kAxisCount };
  static std::array<Axis, kFirstSpatialAxis> AxesOf(Tensor tensor);

  void Cut();
  bool RefineWeights(int64_t least_terms);
  bool RefineImages(int64_t least_pixels);
  int64_t PieceSize(Tensor tensor) const { return op::NumElements(PieceShape(tensor)); }
  Range RangeOf(Axis axis, int64_t tile) const;
  bool banded() const { return splits_[kBand].count() > 1; }
  // The rows of `tensor` in the tile whose band of the result starts at `first`.
  Range Rows(Tensor tensor, int64_t first) const;

  ConvolutionCall call_;
  std::array<op::Shape, 3> shapes_;
  Tensor result_;
  int band_axis_ = kFirstSpatialAxis;
  std::array<Split, kAxisCount> splits_;
  int shares_;
};

}  // namespace opzero::host
