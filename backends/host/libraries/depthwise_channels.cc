// With channels last, a pixel is a row for the loops of taps. Weights lie as [window..., channels].
#include <algorithm>
#include <utility>
#include <vector>

#include "backends/host/libraries/depthwise.h"
#include "backends/host/libraries/window_tiles.h"

namespace opzero::host {
namespace {

View TapRowsOf(const op::Shape& w, float* data) {
  op::Strides strides = op::DenseStrides(w);
  for (int64_t& stride : strides) stride *= w[0];
  strides[0] = 1;
  return {reinterpret_cast<std::byte*>(data), kFloat32, strides};
}

// A tile has every channel, so that the loops read memory in order.
std::vector<std::vector<Tap>> CutPixels(WindowTiles& tiles, int64_t channels) {
  constexpr int64_t kMostSums = 16 << 10;
  tiles.Cut({channels, channels}, kMostSums, static_cast<double>(tiles.taps()));
  return tiles.ListTaps();
}

class DepthwiseImages final : public BoundKernel {
 public:
  DepthwiseImages(const LibraryCall& call, WindowTiles tiles)
      : tiles_(std::move(tiles)),
        writer_(call, 1),
        w_(call.inputs[1]),
        taps_(CutPixels(tiles_, w_.shape[0])) {}

  uint64_t workspace_size() const override { return op::NumElements(w_.shape) * sizeof(float); }

  void Run(const KernelArguments& arguments) const override {
    const FloatRows weights = {static_cast<float*>(arguments.workspace), w_.shape[0]};
    CopyToFloats(w_.shape, TapRowsOf(w_.shape, weights.data),
                 {static_cast<std::byte*>(arguments.addresses[1]), w_.dtype, w_.strides});
    writer_.Run(
        tiles_, arguments, 0, [&](const WindowTiles::Tile& tile, const TileWriter::Sums& sums) {
          for (const auto& [kind, rows, sum_rows] : tile.groups) {
            SumTaps({tile.source, sums.data, rows, sum_rows, taps_[kind], w_.shape[0]}, weights);
          }
        });
  }

 private:
  WindowTiles tiles_;
  TileWriter writer_;
  op::KernelTensor w_;
  std::vector<std::vector<Tap>> taps_;  // By class.
};

// Each share adds up a tile's sums apart, and then its tiles. The shares are added in order.
class DepthwiseWeightGradient final : public BoundKernel {
 public:
  DepthwiseWeightGradient(const LibraryCall& call, WindowTiles tiles)
      : tiles_(std::move(tiles)),
        epilogue_(call),
        views_(ViewsOf(call)),
        w_(call.outputs[0].shape),
        size_(RoundUp(op::NumElements(w_), kGranule)),
        taps_(CutPixels(tiles_, w_[0])) {}

  uint64_t workspace_size() const override { return 2 * size_ * tiles_.shares() * sizeof(float); }

  void Run(const KernelArguments& arguments) const override {
    const Views views = Placed(views_, arguments);
    const View& y = views[0];
    const FloatRows parts = {static_cast<float*>(arguments.workspace), size_};
    RunShares(tiles_.shares(), [&](int share) {
      const FloatRows total = parts.From(int64_t{2} * share, 0);
      const FloatRows latest = total.From(1, 0);
      total.Clear(1);
      auto* scratch =
          reinterpret_cast<float*>(Scratch(tiles_.scratch_floats() * int64_t{sizeof(float)}));
      tiles_.ForEachTile(
          share, views[1].data, y.strides, scratch, [&](const WindowTiles::Tile& tile) {
            auto* gradients = reinterpret_cast<float*>(y.From(tile.box.start).data);
            latest.Clear(1);
            for (const auto& [kind, rows, y_rows] : tile.groups) {
              AddTapGradients({tile.source, gradients, rows, y_rows, taps_[kind], w_[0]},
                              {latest.data, w_[0]});
            }
            AddMatrix(total, latest, {1, size_});
          });
    });
    for (int64_t share = 1; share < tiles_.shares(); ++share)
      AddMatrix(parts, parts.From(2 * share, 0), {1, size_});
    WriteBox(epilogue_, {op::Dims::Filled(w_.size(), 0), w_}, TapRowsOf(w_, parts.data), views,
             arguments.scalars);
  }

 private:
  WindowTiles tiles_;
  Epilogue epilogue_;
  Views views_;  // With no data.
  op::Shape w_;
  int64_t size_;
  std::vector<std::vector<Tap>> taps_;  // By class.
};

}  // namespace

std::unique_ptr<BoundKernel> BindDepthwiseWithChannelsLast(const LibraryCall& call) {
  // With more, a tile's sums would not fit a thread's memory.
  constexpr int64_t kMostChannels = 4096;
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const bool makes_weights = settings.pass == ConvolutionCall::Pass::kWeightGradient;
  const op::KernelTensor& source = call.inputs[makes_weights ? 1 : 0];
  const op::KernelTensor& result = makes_weights ? call.inputs[0] : call.outputs[0];
  if (settings.groups < kGranule || settings.groups > kMostChannels || source.strides[1] != 1 ||
      (makes_weights && (result.dtype != kFloat32 || result.strides[1] != 1))) {
    return nullptr;
  }
  WindowTiles tiles(source, result.shape,
                    std::span(OperandAt(call, settings.w_slot(call)).shape).subspan(2), settings);
  if (!tiles.clips() || tiles.window_span() > PanelConvolutionCall::kMostSpan) return nullptr;
  if (makes_weights) return std::make_unique<DepthwiseWeightGradient>(call, std::move(tiles));
  return std::make_unique<DepthwiseImages>(call, std::move(tiles));
}

}  // namespace opzero::host
