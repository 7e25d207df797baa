#include "backends/host/libraries/panel_convolution.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/host/libraries/family.h"
#include "backends/host/libraries/panel_matmul.h"
#include "backends/host/libraries/window_tiles.h"
#include "backends/host/matrices/panels.h"

namespace opzero::host {
namespace {

// A weight as [the result's channels, the source's, window...].
struct LooseWeight {
  void Pack(void* from, float* to) const {
    const View weight = {static_cast<std::byte*>(from), view.dtype, view.strides};
    const int64_t panel_size = op::NumElements(shape) / shape[0] * kGranule;
    op::Strides strides = ChannelsLast(shape);
    for (int64_t& stride : strides) stride *= kGranule;
    strides[0] = 1;
    const int64_t panels = DivideUp(shape[0], kGranule);
    const int shares = SharesFor(static_cast<double>(panels * panel_size));
    RunShares(shares, [&](int share) {
      const Range mine = ShareOf(panels, share, shares);
      op::Shape part = shape;
      op::Dims start = op::Dims::Filled(shape.size(), 0);
      for (int64_t panel = mine.first; panel < mine.first + mine.count; ++panel) {
        float* packed = to + panel * panel_size;
        start[0] = panel * kGranule;
        part[0] = std::min(kGranule, shape[0] - start[0]);
        if (part[0] < kGranule) std::fill_n(packed, panel_size, 0.0F);
        CopyToFloats(part, {reinterpret_cast<std::byte*>(packed), kFloat32, strides},
                     weight.From(start));
      }
    });
  }

  op::Shape shape;
  View view;  // With no data.
};

class PanelConvolution final : public BoundKernel {
 public:
  PanelConvolution(const LibraryCall& call, WindowTiles tiles, std::optional<LooseWeight> loose)
      : tiles_(std::move(tiles)),
        writer_(call, kGranule),
        loose_(std::move(loose)),
        filters_(call.outputs[0].shape[1]),
        channels_(call.inputs[0].shape[1]),
        depth_(tiles_.taps() * channels_),
        depths_(depth_, kGranule, kPackedBlockDepth) {
    tiles_.Cut({filters_, 2 * kGranule, BlockColumns(depths_.piece(), /*is_packed=*/true)},
               kCachedSums, std::max<double>(static_cast<double>(depth_) / 8, writer_.cost()));
    for (const std::vector<Tap>& taps : tiles_.ListTaps()) runs_.push_back(RunsOf(taps));
  }

  uint64_t workspace_size() const override {
    return loose_ ? RoundUp(filters_, kGranule) * depth_ * sizeof(float) : 0;
  }

  void Run(const KernelArguments& arguments) const override {
    auto* w = static_cast<float*>(loose_ ? arguments.workspace : arguments.addresses[1]);
    if (loose_) loose_->Pack(arguments.addresses[1], w);
    writer_.Run(tiles_, arguments,
                [&](const WindowTiles::Tile& tile, float* sums, int64_t companion) {
                  Multiply(tile, w, sums, companion);
                });
  }

 private:
  // For each block of the depth.
  using Runs = std::vector<std::vector<DepthRun>>;

  Runs RunsOf(std::span<const Tap> taps) const {
    Runs blocks(depths_.count());
    for (const Tap& tap : taps) {
      for (int64_t channel = 0; channel < channels_;) {
        const int64_t k = tap.number * channels_ + channel;
        const DepthRun next = {tap.offset + channel, 0, k % depths_.piece()};
        std::vector<DepthRun>& runs = blocks[k / depths_.piece()];
        if (runs.empty() || runs.back().offset + runs.back().length != next.offset ||
            runs.back().first + runs.back().length != next.first) {
          runs.push_back(next);
        }
        const int64_t length = std::min(channels_ - channel, depths_.piece() - next.first);
        runs.back().length += length;
        channel += length;
      }
    }
    return blocks;
  }

  void Multiply(const WindowTiles::Tile& tile, const float* w, float* sums,
                int64_t companion) const {
    const auto panels_of = [&](Range filters, int64_t step) {
      return Panels{w + filters.first * depth_ + depths_[step].first * kGranule, depth_ * kGranule};
    };
    for (int64_t step = 0; step < depths_.count(); ++step) {
      const bool is_last = step + 1 == depths_.count();
      const int64_t next_step = is_last ? 0 : step + 1;
      const Range next_filters = is_last ? tiles_.FiltersAfter(tile.filters) : tile.filters;
      const Stretches upcoming =
          Stretches::Of(panels_of(next_filters, next_step), DivideUp(next_filters.count, kGranule),
                        depths_[next_step].count);
      const auto largest = std::ranges::max_element(
          tile.groups, {}, [](const auto& group) { return group.rows.size(); });
      for (const WindowTiles::Group& group : tile.groups) {
        const std::vector<DepthRun>& runs = runs_[group.kind][step];
        if (runs.empty() && step > 0) continue;
        AddPanelProduct({.sums = {sums, 0},
                         .sum_rows = group.sum_rows,
                         .fresh = step == 0,
                         .a = tile.source,
                         .rows = group.rows,
                         .runs = runs,
                         .b = panels_of(tile.filters, step),
                         .panels = DivideUp(tile.filters.count, kGranule),
                         .upcoming = &group == &*largest ? upcoming : Stretches(),
                         .companion = is_last ? companion : 0});
      }
    }
  }

  WindowTiles tiles_;
  TileWriter writer_;
  std::optional<LooseWeight> loose_;
  int64_t filters_;
  int64_t channels_;
  int64_t depth_;
  Split depths_;
  std::vector<Runs> runs_;  // By class.
};

std::unique_ptr<BoundKernel> BindPackedConvolution(const LibraryCall& call) {
  const auto settings = ArgumentsOf<PanelConvolutionCall>(call);
  WindowTiles tiles(call.inputs[0], call.outputs[0].shape,
                    std::span(call.inputs[1].shape).subspan(1, settings.stride.size()),
                    {.pass = ConvolutionCall::Pass::kForward,
                     .stride = settings.stride,
                     .padding = settings.padding,
                     .dilation = settings.dilation});
  return std::make_unique<PanelConvolution>(call, std::move(tiles), std::nullopt);
}

[[maybe_unused]] const bool kPanelConvolutionRegistered =
    RegisterLibraryFamily<BindPackedConvolution, PreferChannelsLast>(PanelConvolutionCall::kName);

}  // namespace

std::unique_ptr<BoundKernel> BindConvolutionOnPanels(const LibraryCall& call) {
  using enum ConvolutionCall::Pass;
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& result = call.outputs[0].shape;
  if (settings.pass == kWeightGradient || settings.groups > 1 ||
      4 * result[1] < 3 * RoundUp(result[1], kGranule)) {
    return nullptr;
  }
  LooseWeight weight = {call.inputs[1].shape, ViewsOf(call)[1]};
  if (settings.pass == kDataGradient) {
    std::swap(weight.shape[0], weight.shape[1]);
    std::swap(weight.view.strides[0], weight.view.strides[1]);
  }
  WindowTiles tiles(call.inputs[0], result, std::span(weight.shape).subspan(2), settings);
  if (!tiles.clips() || tiles.window_span() > PanelConvolutionCall::kMostSpan) return nullptr;
  return std::make_unique<PanelConvolution>(call, std::move(tiles), weight);
}

}  // namespace opzero::host
