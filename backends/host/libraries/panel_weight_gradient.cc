// The weight gradient as a product whose depth is the pixels. Its rows are the taps of each
// channel, in copies of x's planes, and its panels are copies of y.
#include <algorithm>
#include <array>
#include <vector>

#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/panel_convolution.h"
#include "backends/host/libraries/panel_matmul.h"
#include "backends/host/libraries/plane_tiles.h"
#include "backends/host/matrices/panels.h"

namespace opzero::host {
namespace {

constexpr int64_t kPixelsAtOnce = kBlockDepth / 2;
// Of the product, in a tile.
constexpr int64_t kMostTapRows = 288;

class PanelWeightGradient final : public BoundKernel {
 public:
  PanelWeightGradient(const LibraryCall& call, const ConvolutionCall& settings)
      : planes_(call, settings, kPixelsAtOnce * settings.stride[0] * settings.stride[1]),
        epilogue_(call),
        views_(ViewsOf(call)),
        w_(call.outputs[0].shape) {
    const op::Shape& y = call.inputs[0].shape;
    const auto [rows, cols] = planes_[0];
    // Small planes come several at once, as far as their copies fit the cache.
    constexpr int64_t kMostCopied = 64 << 10;
    const int64_t fitting = std::max<int64_t>(kMostCopied / planes_.copy_size(), 1);
    channels_ = {w_[1], 1, std::min(kMostTapRows / planes_.tap_count(), fitting)};
    images_ = {y[0], 1,
               std::clamp<int64_t>(kPixelsAtOnce / (rows.count * cols.count), 1,
                                   fitting / channels_.piece())};
    filters_ = {w_[0], kGranule, 3 * kBlockFilters};
    depth_ = images_.piece() * rows.count * cols.count;
    shares_ = SharesFor(static_cast<double>(op::NumElements(y)) *
                        static_cast<double>(w_[1] * planes_.tap_count()) / 8);
    while (!SharesEvenly(tiles(), shares_) &&
           (filters_.Refine(2 * kGranule) || channels_.Refine() || filters_.Refine())) {
    }
    shares_ = static_cast<int>(std::min<int64_t>(shares_, tiles()));
    for (int64_t channel = 0; channel < channels_.piece(); ++channel) {
      for (const Tap& tap : planes_.RowsOf(planes_[0], nullptr).taps) {
        rows_.push_back(channel * images_.piece() * planes_.copy_size() + tap.offset);
      }
    }
  }

  void Run(const KernelArguments& arguments) const override {
    const Views views = Placed(views_, arguments);
    RunShares(shares_, [&](int share) {
      const Range mine = ShareOf(tiles(), share, shares_);
      for (int64_t tile = mine.first; tile < mine.first + mine.count; ++tile) {
        RunTile(views, arguments.scalars, channels_[tile / filters_.count()],
                filters_[tile % filters_.count()]);
      }
    });
  }

 private:
  static constexpr int64_t kBlockFilters = 4 * kGranule;

  int64_t tiles() const { return channels_.count() * filters_.count(); }

  void RunTile(const Views& views, std::span<const op::ScalarBits> scalars, Range channels,
               Range filters) const {
    const int64_t stride = StrideFor(filters_.piece());
    const int64_t copies_size = channels_.piece() * images_.piece() * planes_.copy_size();
    const int64_t floats = copies_size + depth_ * kBlockFilters + std::ssize(rows_) * stride;
    const int64_t reserved = epilogue_.scratch_bytes();
    auto* copies =
        reinterpret_cast<float*>(Scratch(reserved + floats * int64_t{sizeof(float)}) + reserved);
    float* panels = copies + copies_size;
    const FloatRows sums = {panels + depth_ * kBlockFilters, stride};
    std::array<DepthRun, kPixelsAtOnce> runs;

    for (int64_t number = 0; number < planes_.count(); ++number) {
      const PlaneTiles::Tile tile = planes_[number];
      for (int64_t group = 0; group < images_.count(); ++group) {
        const Range images = images_[group];
        int64_t run_count = 0;
        for (int64_t i = 0; i < images.count; ++i) {
          for (int64_t c = 0; c < channels.count; ++c) {
            planes_.Fetch(PlaneOf(views[1], images.first + i, channels.first + c), tile,
                          copies + (c * images_.piece() + i) * planes_.copy_size(), group > 0);
          }
          for (const int64_t row : planes_.RowsOf(tile, nullptr).x_rows) {
            runs[run_count] = {i * planes_.copy_size() + row, tile.cols.count,
                               run_count * tile.cols.count};
            ++run_count;
          }
        }
        for (int64_t done = 0; done < filters.count; done += kBlockFilters) {
          const Range block = {filters.first + done, std::min(kBlockFilters, filters.count - done)};
          AddPanelProduct({.sums = sums.From(0, done),
                           .fresh = number == 0 && group == 0,
                           .a = copies,
                           .rows = std::span(rows_).first(channels.count * planes_.tap_count()),
                           .runs = std::span(runs).first(run_count),
                           .b = Pack(panels, views[0], images, block, tile),
                           .panels = DivideUp(block.count, kGranule)});
        }
      }
    }
    const Box box = {
        {filters.first, channels.first, 0, 0},
        {filters.first + filters.count, channels.first + channels.count, w_[2], w_[3]}};
    WriteBox(epilogue_, box,
             {sums.AsMatrix().data, kFloat32, {1, w_[2] * w_[3] * stride, w_[3] * stride, stride}},
             views, scalars);
  }

  static Panels Pack(float* to, const View& y, Range images, Range filters,
                     const PlaneTiles::Tile& tile) {
    const int64_t row_size = tile.cols.count * kGranule;
    const int64_t panel_size = images.count * tile.rows.count * row_size;
    for (int64_t done = 0; done < filters.count; done += kGranule) {
      float* panel = to + done / kGranule * panel_size;
      const int64_t width = std::min(kGranule, filters.count - done);
      if (width < kGranule) std::fill_n(panel, panel_size, 0.0F);
      CopyToFloats({images.count, width, tile.rows.count, tile.cols.count},
                   {reinterpret_cast<std::byte*>(panel),
                    kFloat32,
                    {tile.rows.count * row_size, 1, row_size, kGranule}},
                   y.From({images.first, filters.first + done, tile.rows.first, tile.cols.first}));
    }
    return {to, panel_size};
  }

  PlaneTiles planes_;
  Epilogue epilogue_;
  Views views_;  // With no data.
  op::Shape w_;
  Split channels_;
  Split images_;
  Split filters_;
  int64_t depth_;
  int shares_;
  std::vector<int64_t> rows_;  // Where each starts in the copies.
};

}  // namespace

std::unique_ptr<BoundKernel> BindWeightGradientOnPanels(const LibraryCall& call) {
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& w = call.outputs[0].shape;
  if (settings.pass != ConvolutionCall::Pass::kWeightGradient || settings.groups > 1 ||
      !FillsPanels(w[0]) || !PlaneTiles::Suits(call, settings) || w[2] * w[3] > kMostTapRows ||
      call.inputs[1].strides[3] != 1) {
    return nullptr;
  }
  return std::make_unique<PanelWeightGradient>(call, settings);
}

}  // namespace opzero::host
