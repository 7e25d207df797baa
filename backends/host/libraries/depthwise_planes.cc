// Where each channel is a plane, a row of pixels is a row for the loops of taps.
#include <utility>
#include <vector>

#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/depthwise.h"
#include "backends/host/libraries/plane_tiles.h"

namespace opzero::host {
namespace {

// A tile and its copy are to stay in the first-level cache.
constexpr int64_t kMostPixels = 3200;

class DepthwisePlanes final : public BoundKernel {
 public:
  DepthwisePlanes(const LibraryCall& call, const ConvolutionCall& settings)
      : tiles_(call, settings, kMostPixels),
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
    TappedRows rows = tiles_.RowsOf(tile, worker.copy);
    tiles_.Fetch(source, tile, worker.copy, std::exchange(worker.copied_tile, number) == number);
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
  if (!PlaneTiles::Suits(call, settings)) return nullptr;
  return std::make_unique<DepthwisePlanes>(call, settings);
}

}  // namespace opzero::host
