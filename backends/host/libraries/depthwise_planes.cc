// Where each channel is a plane, a row of pixels is a row for the loops of taps. A tile of the
// source is copied with its padding, and with the columns of each phase of the stride together.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/depthwise.h"
#include "backends/host/libraries/split.h"
#include "backends/host/libraries/window_classes.h"
#include "backends/host/matrices/tap_loops.h"

namespace opzero::host {
namespace {

Matrix PlaneOf(const View& view, int64_t image, int64_t channel) {
  return {view.From({image, channel}).data, view.dtype, view.strides[2], view.strides[3]};
}

// The tiles of one plane of the result, or for a weight gradient, of y.
class PlaneTiles {
 public:
  // A data gradient, which has no stride here, is the convolution with its window reversed.
  PlaneTiles(const LibraryCall& call, const ConvolutionCall& settings) {
    const bool reverses = settings.pass == ConvolutionCall::Pass::kDataGradient;
    const op::Shape& x = OperandAt(call, settings.x_slot(call)).shape;
    const op::Shape& y = OperandAt(call, settings.y_slot(call)).shape;
    const auto along = [&](int i) {
      WindowAxis axis = {x[2 + i],
                         y[2 + i],
                         OperandAt(call, settings.w_slot(call)).shape[2 + i],
                         settings.stride[i],
                         settings.padding[i],
                         settings.dilation[i]};
      if (!reverses) return axis;
      std::swap(axis.source, axis.result);
      axis.padding = axis.reach() - axis.padding;
      return axis;
    };
    down_ = along(0);
    across_ = along(1);
    // A tile and its copy are to stay in the first-level cache.
    constexpr int64_t kMostPixels = 3200;
    constexpr int64_t kWidest = 512;
    cols_ = {across_.result, kGranule, down_.result == 1 ? 4 * kWidest : kWidest};
    rows_ = {down_.result, 1,
             std::max<int64_t>(kMostPixels / (cols_.piece() * down_.stride * across_.stride), 4)};
    pitch_ = RoundUp(cols_.piece(), kGranule) + across_.reach() / across_.stride;
    phase_size_ = down_.Under({0, rows_.piece()}).count * pitch_;
    for (int64_t row = 0; row < rows_.piece(); ++row)
      source_rows_.push_back(row * down_.stride * pitch_);
    const int64_t count = down_.window * across_.window;
    for (int64_t tap = 0; tap < count; ++tap) {
      const int64_t col = tap % across_.window * across_.dilation;
      taps_.push_back({col % across_.stride * phase_size_ +
                           tap / across_.window * down_.dilation * pitch_ + col / across_.stride,
                       reverses ? count - 1 - tap : tap});
    }
  }

  struct Tile {
    Range rows;
    Range cols;
  };

  int64_t count() const { return rows_.count() * cols_.count(); }
  Tile operator[](int64_t i) const { return {rows_[i / cols_.count()], cols_[i % cols_.count()]}; }
  Extent largest() const { return {rows_.piece(), RoundUp(cols_.piece(), kGranule)}; }
  Extent window() const { return {down_.window, across_.window}; }
  int64_t tap_count() const { return std::ssize(taps_); }
  int64_t copy_size() const { return RoundUp(across_.stride * phase_size_, kGranule); }

  // Where rows of this stride start.
  std::vector<int64_t> RowsBy(int64_t stride) const {
    std::vector<int64_t> starts(rows_.piece());
    for (int64_t row = 0; row < rows_.piece(); ++row) starts[row] = row * stride;
    return starts;
  }

  // Copies the source under a tile, and gives its rows. Zeros are in place if `copy` last held the
  // same tile of another plane.
  TappedRows Fetch(const Matrix& source, const Tile& tile, float* copy, bool has_zeros) const {
    if (!has_zeros) std::fill_n(copy, copy_size(), 0.0F);
    const Range down = down_.Under(tile.rows);
    const Range across = across_.Under(tile.cols);
    const int64_t top = std::max<int64_t>(down.first, 0);
    const int64_t rows = std::min(down.first + down.count, down_.source) - top;
    const int64_t stride = across_.stride;
    for (int64_t phase = 0; phase < stride && rows > 0; ++phase) {
      const int64_t first = across.first + phase;
      const auto before = [&](int64_t col) {
        return std::max<int64_t>(-DivideDown(first - col, stride), 0);
      };
      const int64_t left = before(0);
      const int64_t cols = before(std::min(across.first + across.count, across_.source)) - left;
      if (cols <= 0) continue;
      Matrix from = source.From(top, first + left * stride);
      from.col_stride *= stride;
      LoadMatrix(FloatRows{copy + phase * phase_size_, pitch_}.From(top - down.first, left), from,
                 {rows, cols});
    }
    return {.x = copy,
            .x_rows = std::span(source_rows_).first(tile.rows.count),
            .taps = taps_,
            .cols = std::max(tile.cols.count, kGranule)};
  }

 private:
  WindowAxis down_;
  WindowAxis across_;
  Split rows_;
  Split cols_;
  int64_t pitch_;
  int64_t phase_size_;
  std::vector<int64_t> source_rows_;
  std::vector<Tap> taps_;
};

class DepthwisePlanes final : public BoundKernel {
 public:
  DepthwisePlanes(const LibraryCall& call, const ConvolutionCall& settings)
      : tiles_(call, settings),
        epilogue_(call),
        views_(ViewsOf(call)),
        makes_weights_(settings.pass == ConvolutionCall::Pass::kWeightGradient),
        y_slot_(makes_weights_ ? 0 : views_.size() - 1),
        images_(call.inputs[0].shape[0]),
        channels_(settings.groups),
        own_rows_(tiles_.RowsBy(tiles_.largest().cols)),
        rows_in_place_(tiles_.RowsBy(views_[y_slot_].strides[2])) {
    const int64_t pixels = op::NumElements(OperandAt(call, y_slot_).shape);
    shares_ = SharesFor(static_cast<double>(pixels) * static_cast<double>(tiles_.tap_count()));
  }

  void Run(const KernelArguments& arguments) const override {
    const Views views = Placed(views_, arguments);
    RunShares(shares_, [&](int share) {
      const auto [rows, cols] = tiles_.largest();
      const int64_t tap_floats = tiles_.tap_count() * (makes_weights_ ? 2 * cols : 1);
      const int64_t floats = tiles_.copy_size() + rows * cols + tap_floats;
      const int64_t reserved = epilogue_.scratch_bytes();
      auto* copy =
          reinterpret_cast<float*>(Scratch(reserved + floats * int64_t{sizeof(float)}) + reserved);
      float* y = copy + tiles_.copy_size();
      Worker worker = {views, arguments.scalars, copy, {y, cols}, y + rows * cols};
      const Range mine = ShareOf(makes_weights_ ? channels_ : images_ * channels_ * tiles_.count(),
                                 share, shares_);
      for (int64_t task = mine.first; task < mine.first + mine.count; ++task) {
        makes_weights_ ? MakeWeights(worker, task) : MakeTile(worker, task);
      }
    });
  }

 private:
  struct Worker {
    const Views& views;
    std::span<const op::ScalarBits> scalars;
    float* copy;
    FloatRows y;  // For a tile that the loops cannot take in place.
    float* taps;  // Their weights, or two rows of sums for each.
    int64_t copied_tile = -1;
  };

  // Points the rows at y itself if they can, and otherwise at the worker's.
  TappedRows RowsOf(Worker& worker, const Matrix& source, const Matrix& y, int64_t number) const {
    const PlaneTiles::Tile tile = tiles_[number];
    TappedRows rows = tiles_.Fetch(source, tile, worker.copy,
                                   std::exchange(worker.copied_tile, number) == number);
    const bool in_place = y.dtype == kFloat32 && y.col_stride == 1 && tile.cols.count >= kGranule;
    rows.y = in_place ? reinterpret_cast<float*>(y.data) : worker.y.data;
    rows.y_rows = (in_place ? rows_in_place_ : own_rows_).data();
    return rows;
  }

  void Write(const Worker& worker, const Matrix& sums, int64_t image, int64_t channel,
             const PlaneTiles::Tile& tile) const {
    Matrices matrices = {sums};
    for (size_t slot = kFactors; slot < worker.views.size(); ++slot) {
      matrices.push_back(
          PlaneOf(worker.views[slot], image, channel).From(tile.rows.first, tile.cols.first));
    }
    epilogue_.Write(matrices, {tile.rows.count, tile.cols.count}, worker.scalars);
  }

  void MakeTile(Worker& worker, int64_t task) const {
    const int64_t number = task % tiles_.count();
    const int64_t image = task / tiles_.count() / channels_;
    const int64_t channel = task / tiles_.count() % channels_;
    const PlaneTiles::Tile tile = tiles_[number];
    const Matrix y =
        PlaneOf(worker.views.back(), image, channel).From(tile.rows.first, tile.cols.first);
    const TappedRows rows = RowsOf(worker, PlaneOf(worker.views[0], image, channel), y, number);
    LoadMatrix({worker.taps, tiles_.window().cols}, PlaneOf(worker.views[1], channel, 0),
               tiles_.window());
    SumTaps(rows, {worker.taps, 1});
    Write(worker, rows.y == worker.y.data ? worker.y.AsMatrix() : y, image, channel, tile);
  }

  // Each column's products are added up over a tile, then over the tiles, and last across columns.
  void MakeWeights(Worker& worker, int64_t channel) const {
    const int64_t taps = tiles_.tap_count();
    const FloatRows totals = {worker.taps, tiles_.largest().cols};
    const FloatRows latest = totals.From(taps, 0);
    totals.Clear(taps);
    for (int64_t number = 0; number < tiles_.count(); ++number) {
      const PlaneTiles::Tile tile = tiles_[number];
      for (int64_t image = 0; image < images_; ++image) {
        const Matrix y =
            PlaneOf(worker.views[0], image, channel).From(tile.rows.first, tile.cols.first);
        const TappedRows rows = RowsOf(worker, PlaneOf(worker.views[1], image, channel), y, number);
        if (rows.y == worker.y.data) LoadPadded(worker.y, y, {tile.rows.count, tile.cols.count});
        latest.Clear(taps);
        AddTapGradients(rows, latest);
        AddMatrix(totals, latest, {taps, tile.cols.count});
      }
    }
    FindFold(op::Primitive::kAdd, kFloat32)(latest.AsMatrix().data, totals.AsMatrix().data, taps,
                                            totals.stride);
    const auto [rows, cols] = tiles_.window();
    Write(worker, FloatRows{latest.data, cols}.AsMatrix(), channel, 0, {{0, rows}, {0, cols}});
  }

  PlaneTiles tiles_;
  Epilogue epilogue_;
  Views views_;  // With no data.
  bool makes_weights_;
  size_t y_slot_;
  int64_t images_;
  int64_t channels_;
  std::vector<int64_t> own_rows_;
  std::vector<int64_t> rows_in_place_;
  int shares_ = 1;
};

}  // namespace

std::unique_ptr<BoundKernel> BindDepthwiseOfPlanes(const LibraryCall& call) {
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const bool makes_weights = settings.pass == ConvolutionCall::Pass::kWeightGradient;
  const op::KernelTensor& source = call.inputs[makes_weights ? 1 : 0];
  const op::KernelTensor& result = makes_weights ? call.inputs[0] : call.outputs[0];
  if (source.shape.size() != 4 || source.strides[3] != 1 || result.strides[3] != 1 ||
      result.shape[3] < kGranule) {
    return nullptr;
  }
  // Past these, most of a copy would go unused.
  constexpr int64_t kMostReach = 256;
  const int64_t most_stride = settings.pass == ConvolutionCall::Pass::kDataGradient ? 1 : 4;
  const op::Shape& w = OperandAt(call, settings.w_slot(call)).shape;
  for (const int i : {0, 1}) {
    if (settings.stride[i] > most_stride || settings.dilation[i] * (w[2 + i] - 1) > kMostReach)
      return nullptr;
  }
  return std::make_unique<DepthwisePlanes>(call, settings);
}

}  // namespace opzero::host
