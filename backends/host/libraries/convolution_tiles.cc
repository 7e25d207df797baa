#include "backends/host/libraries/convolution_tiles.h"

#include <algorithm>

#include "backends/host/threads.h"

namespace opzero::host {
namespace {

int64_t SpatialSize(const op::Shape& shape) {
  return op::NumElements(shape) / (shape[0] * shape[1] * shape[2]);
}

}  // namespace

ConvolutionTiles::ConvolutionTiles(const GroupedCall& call)
    : call_(static_cast<const ConvolutionCall&>(call)),
      shapes_(call.shapes),
      result_(call.result),
      shares_(call.Shares()) {
  const op::Shape& made = shapes_[result()];
  while (band_axis_ + 1 < made.size() && made[band_axis_] == 1) ++band_axis_;
  const op::Shape& w = shapes_[kW];
  // Channels fill whole vectors, whether of one group or of several.
  splits_[kGroup] = {w[0], DivideUp(kGranule, std::min(w[1], w[2]))};
  splits_[kFilter] = {w[1], kGranule};
  splits_[kChannel] = {w[2], kGranule};
  splits_[kImage] = {shapes_[kX][0], 1};
  if (result() != kW) {
    splits_[kBand] = {made[band_axis_],
                      result() == kX ? call_.stride[band_axis_ - kFirstSpatialAxis] : 1};
  }
  Cut();
}

void ConvolutionTiles::Cut() {
  const auto image_size = [&] { return PieceSize(kX) + PieceSize(kY); };
  // A tile should fit the second-level cache, but use each element often enough to repay its copy.
  constexpr int64_t kCachedSize = 80 << 10;
  constexpr int64_t kLeastTerms = 256;
  constexpr int64_t kLeastPixels = 192;
  while (PieceSize(kW) > kCachedSize && RefineWeights(kLeastTerms)) {
  }
  while (image_size() > kCachedSize && (RefineImages(kLeastPixels) || splits_[kGroup].Refine())) {
  }

  // Whatever is not cut is copied by each thread, so that should be the smaller.
  const auto refine = [&] {
    if (result() == kW) return RefineWeights(1);
    if (PieceSize(kW) > image_size() && RefineWeights(1)) return true;
    return RefineImages(2 * kGranule) || RefineWeights(1);
  };
  while (!SharesEvenly(results(), shares_) && refine()) {
  }
  shares_ = static_cast<int>(std::min<int64_t>(shares_, results()));
}

// Leaves at least `least_terms` products for each element of an image.
bool ConvolutionTiles::RefineWeights(int64_t least_terms) {
  if (splits_[kGroup].Refine()) return true;
  const int64_t least = DivideUp(least_terms, SpatialSize(shapes_[kW]));
  Split& filters = splits_[kFilter];
  Split& channels = splits_[kChannel];
  if (result() == kW)
    return (filters.piece() > channels.piece() ? filters : channels).Refine(least);
  return (result() == kY ? filters : channels).Refine(least);
}

bool ConvolutionTiles::RefineImages(int64_t least_pixels) {
  const op::Shape& image = shapes_[result() == kX ? kX : kY];
  const int64_t pixels = SpatialSize(image);
  if (splits_[kImage].piece() > 1) return splits_[kImage].Refine(DivideUp(least_pixels, pixels));
  int64_t least_rows = DivideUp(least_pixels, pixels / image[band_axis_]);
  if (result() == kX) {
    // Each band computes rows beyond its ends, and drops them.
    const int64_t spare = Rows(kX, 0).count - splits_[kBand].piece();
    least_rows = std::max(least_rows, 4 * spare);
  }
  return splits_[kBand].Refine(least_rows);
}

int64_t ConvolutionTiles::terms() const { return result() == kW ? splits_[kImage].count() : 1; }

int64_t ConvolutionTiles::results() const {
  int64_t tiles = 1;
  for (const Split& split : splits_) tiles *= split.count();
  return tiles / terms();
}

auto ConvolutionTiles::AxesOf(Tensor tensor) -> std::array<Axis, kFirstSpatialAxis> {
  if (tensor == kW) return {kGroup, kFilter, kChannel};
  return {kImage, kGroup, tensor == kX ? kChannel : kFilter};
}

Range ConvolutionTiles::RangeOf(Axis axis, int64_t tile) const {
  for (int faster = axis + 1; faster < kAxisCount; ++faster) tile /= splits_[faster].count();
  return splits_[axis][tile % splits_[axis].count()];
}

Range ConvolutionTiles::Rows(Tensor tensor, int64_t first) const {
  const int i = band_axis_ - kFirstSpatialAxis;
  const int64_t stride = call_.stride[i];
  const int64_t padding = call_.padding[i];
  const int64_t reach = call_.dilation[i] * (shapes_[kW][band_axis_] - 1);
  Range y = {first, splits_[kBand].piece()};
  if (result() == kX) {
    // The windows that touch the band, and enough more to span it.
    const int64_t last = -DivideDown(1 - first - y.count - padding, stride);
    y.first = DivideDown(first + padding - reach, stride);
    y.count = last + 1 - y.first;
  }
  if (tensor == kY) return y;
  return {y.first * stride - padding, (y.count - 1) * stride + reach + 1};
}

ConvolutionCall ConvolutionTiles::tile_call() const {
  ConvolutionCall call = call_;
  call.groups = splits_[kGroup].piece();
  if (banded()) call.padding[band_axis_ - kFirstSpatialAxis] = 0;
  return call;
}

op::Shape ConvolutionTiles::PieceShape(Tensor tensor) const {
  op::Shape shape = shapes_[tensor];
  for (int i = 0; i < kFirstSpatialAxis; ++i) shape[i] = splits_[AxesOf(tensor)[i]].piece();
  if (tensor != kW && banded()) shape[band_axis_] = Rows(tensor, 0).count;
  return shape;
}

op::Dims ConvolutionTiles::Origin(Tensor tensor, int64_t tile) const {
  op::Dims origin = op::Dims::Filled(shapes_[tensor].size(), 0);
  for (int i = 0; i < kFirstSpatialAxis; ++i) origin[i] = RangeOf(AxesOf(tensor)[i], tile).first;
  if (tensor != kW && banded()) origin[band_axis_] = Rows(tensor, RangeOf(kBand, tile).first).first;
  return origin;
}

Box ConvolutionTiles::Inside(Tensor tensor, int64_t tile) const {
  Box box = {Origin(tensor, tile), PieceShape(tensor)};
  for (int i = 0; i < box.start.size(); ++i) {
    box.end[i] = std::clamp<int64_t>(box.start[i] + box.end[i], 0, shapes_[tensor][i]);
    box.start[i] = std::clamp<int64_t>(box.start[i], 0, shapes_[tensor][i]);
  }
  if (tensor == result() && banded()) {
    const Range band = RangeOf(kBand, tile);
    box.start[band_axis_] = band.first;
    box.end[band_axis_] = band.first + band.count;
  }
  return box;
}

}  // namespace opzero::host
