// A convolution as a product whose rows are windows, with its weight in panels.
#include "backends/host/libraries/panel_convolution.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "backends/host/libraries/family.h"
#include "backends/host/libraries/panel_matmul.h"
#include "backends/host/libraries/window_tiles.h"
#include "backends/host/matrices/panels.h"

namespace opzero::host {
namespace {

// Where a tap's channel lies in a block of the depth, and how many more follow it there.
struct DepthPlace {
  int64_t block;
  int64_t row;
  int64_t count;
};

// The two kinds of weight give blocks of panels alike. This one is [panels, taps, channels, width].
class PackedWeight {
 public:
  PackedWeight(int64_t taps, int64_t channels)
      : channels_(channels), depth_(taps * channels), depths_(depth_, kGranule, kBlockDepth) {}

  int64_t blocks() const { return depths_.count(); }
  int64_t block_filters() const { return BlockColumns(depths_.piece()); }
  static int64_t most_sums() { return kCachedSums; }
  static int64_t spare_floats(int64_t /*filters*/) { return 0; }

  DepthPlace PlaceOf(int64_t tap, int64_t channel) const {
    const auto [block, row] = std::div(tap * channels_ + channel, depths_.piece());
    return {block, row, std::min(channels_ - channel, depths_.piece() - row)};
  }

  Panels Load(const std::byte* w, Range filters, int64_t block, float* /*spare*/,
              bool /*is_there*/) const {
    return {reinterpret_cast<const float*>(w) + filters.first * depth_ +
                depths_[block].first * kGranule,
            depth_ * kGranule};
  }

  Stretches StretchesOf(const std::byte* w, Range filters, int64_t block) const {
    return Stretches::Of(Load(w, filters, block, nullptr, true), DivideUp(filters.count, kGranule),
                         depths_[block].count);
  }

 private:
  int64_t channels_;
  int64_t depth_;
  Split depths_;
};

// [The result's channels, the source's, window...]. A block has every tap of some channels.
class LooseWeight {
 public:
  LooseWeight(const op::Shape& shape, const View& view, int64_t taps)
      : shape_(shape), view_(view), taps_(taps), channels_(shape[1], 1, kBlockDepth / taps) {}

  int64_t blocks() const { return channels_.count(); }
  int64_t block_filters() const { return BlockColumns(taps_ * channels_.piece()); }
  // A copy has to serve many pixels.
  static int64_t most_sums() { return 2 * kCachedSums; }
  int64_t spare_floats(int64_t filters) const {
    return (RoundUp(filters, kGranule) + kGranule) * taps_ * channels_.piece();
  }

  DepthPlace PlaceOf(int64_t tap, int64_t channel) const {
    const auto [block, within] = std::div(channel, channels_.piece());
    const int64_t count = channels_[block].count;
    return {block, tap * count + within, count - within};
  }

  // If it `is_there`, `spare` already holds it.
  Panels Load(const std::byte* w, Range filters, int64_t block, float* spare, bool is_there) const {
    op::Shape part = shape_;
    part[1] = channels_[block].count;
    const int64_t panel_size = taps_ * part[1] * kGranule;
    float* panels = spare + panel_size;
    const auto panel = [&](float* data, op::Strides strides) {
      for (int64_t& stride : strides) stride *= kGranule;
      strides[0] = 1;
      return View{reinterpret_cast<std::byte*>(data), kFloat32, strides};
    };
    const View in_order = panel(spare, op::DenseStrides(part));
    View to = panel(panels, ChannelsLast(part));
    // One long transposition and a shuffle of rows are quicker than a short one for each channel.
    const bool turns_first = taps_ > 1 && view_.strides[1] == taps_;
    for (int64_t done = 0; done < filters.count && !is_there; done += kGranule) {
      part[0] = std::min(kGranule, filters.count - done);
      const View from = At(w, filters.first + done, block);
      if (part[0] < kGranule) std::fill_n(reinterpret_cast<float*>(to.data), panel_size, 0.0F);
      if (turns_first) CopyToFloats(part, in_order, from);
      CopyToFloats(part, to, turns_first ? in_order : from);
      to.data += panel_size * sizeof(float);
    }
    return {panels, panel_size};
  }

  Stretches StretchesOf(const std::byte* w, Range filters, int64_t block) const {
    const int inner = view_.strides[0] == taps_ ? 0 : 1;
    if (view_.strides[inner] != taps_) return {};
    const std::array<int64_t, 2> counts = {filters.count, channels_[block].count};
    return Stretches::Of(
        {At(w, filters.first, block).data, view_.dtype, view_.strides[1 - inner], 1},
        {counts[1 - inner], counts[inner] * taps_});
  }

 private:
  View At(const std::byte* w, int64_t filter, int64_t block) const {
    return View{const_cast<std::byte*>(w), view_.dtype, view_.strides}.From(
        {filter, channels_[block].first});
  }

  op::Shape shape_;
  View view_;  // With no data.
  int64_t taps_;
  Split channels_;
};

Stretches Larger(const Stretches& a, const Stretches& b) {
  return a.count * a.bytes < b.count * b.bytes ? b : a;
}

template <typename Weight>
class PanelConvolution final : public BoundKernel {
 public:
  PanelConvolution(const LibraryCall& call, WindowTiles tiles, const Weight& weight)
      : tiles_(std::move(tiles)), writer_(call, kGranule), weight_(weight) {
    const int64_t filters = call.outputs[0].shape[1];
    const int64_t channels = call.inputs[0].shape[1];
    const int64_t depth = tiles_.taps() * channels;
    tiles_.Cut({filters, 2 * kGranule, weight.block_filters()}, weight.most_sums(),
               std::max<double>(static_cast<double>(depth) / 8, writer_.cost()));
    for (const std::vector<Tap>& taps : tiles_.ListTaps()) runs_.push_back(RunsOf(taps, channels));
    const int64_t tile_filters = tiles_.largest_tile()[1];
    spare_floats_ = weight.spare_floats(tile_filters);
    is_one_block_ = weight.blocks() == 1 && tile_filters == filters;
    stays_in_cache_ = depth * filters <= 2 * kCachedSums;
  }

  void Run(const KernelArguments& arguments) const override {
    writer_.Run(tiles_, arguments, spare_floats_,
                [&](const WindowTiles::Tile& tile, const TileWriter::Sums& sums) {
                  Multiply(tile, static_cast<const std::byte*>(arguments.addresses[1]), sums);
                });
  }

 private:
  // For each block of the depth.
  using Runs = std::vector<std::vector<DepthRun>>;

  Runs RunsOf(std::span<const Tap> taps, int64_t channels) const {
    Runs blocks(weight_.blocks());
    for (const Tap& tap : taps) {
      for (int64_t channel = 0; channel < channels;) {
        const auto [block, row, count] = weight_.PlaceOf(tap.number, channel);
        std::vector<DepthRun>& runs = blocks[block];
        if (runs.empty() || runs.back().offset + runs.back().length != tap.offset + channel ||
            runs.back().first + runs.back().length != row) {
          runs.push_back({tap.offset + channel, 0, row});
        }
        runs.back().length += count;
        channel += count;
      }
    }
    return blocks;
  }

  void Multiply(const WindowTiles::Tile& tile, const std::byte* w,
                const TileWriter::Sums& sums) const {
    const auto largest = std::ranges::max_element(
        tile.groups, {}, [](const auto& group) { return group.rows.size(); });
    for (int64_t block = 0; block < weight_.blocks(); ++block) {
      const bool is_last = block + 1 == weight_.blocks();
      const Panels panels =
          weight_.Load(w, tile.filters, block, sums.spare, is_one_block_ && !tile.is_first);
      const Stretches upcoming = !is_last ? weight_.StretchesOf(w, tile.filters, block + 1)
                                 : stays_in_cache_
                                     ? Larger(tile.next_source, sums.output)
                                     : weight_.StretchesOf(w, tiles_.FiltersAfter(tile.filters), 0);
      for (const WindowTiles::Group& group : tile.groups) {
        const std::vector<DepthRun>& runs = runs_[group.kind][block];
        if (runs.empty() && block > 0) continue;
        AddPanelProduct({.sums = {sums.data, 0},
                         .sum_rows = group.sum_rows,
                         .fresh = block == 0,
                         .a = tile.source,
                         .rows = group.rows,
                         .runs = runs,
                         .b = panels,
                         .panels = DivideUp(tile.filters.count, kGranule),
                         .upcoming = &group == &*largest ? upcoming : Stretches(),
                         .companion = is_last ? sums.companion : 0});
      }
    }
  }

  WindowTiles tiles_;
  TileWriter writer_;
  Weight weight_;
  std::vector<Runs> runs_;  // By class.
  int64_t spare_floats_ = 0;
  bool is_one_block_ = false;
  bool stays_in_cache_ = false;
};

std::unique_ptr<BoundKernel> BindPackedConvolution(const LibraryCall& call) {
  const auto settings = ArgumentsOf<PanelConvolutionCall>(call);
  WindowTiles tiles(call.inputs[0], call.outputs[0].shape,
                    std::span(call.inputs[1].shape).subspan(1, settings.stride.size()),
                    {.pass = ConvolutionCall::Pass::kForward,
                     .stride = settings.stride,
                     .padding = settings.padding,
                     .dilation = settings.dilation});
  const PackedWeight weight(tiles.taps(), call.inputs[0].shape[1]);
  return std::make_unique<PanelConvolution<PackedWeight>>(call, std::move(tiles), weight);
}

[[maybe_unused]] const bool kPanelConvolutionRegistered =
    RegisterLibraryFamily<BindPackedConvolution, PreferChannelsLast>(PanelConvolutionCall::kName);

}  // namespace

std::unique_ptr<BoundKernel> BindConvolutionOnPanels(const LibraryCall& call) {
  using enum ConvolutionCall::Pass;
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& result = call.outputs[0].shape;
  if (settings.pass == kWeightGradient || settings.groups > 1 || !FillsPanels(result[1])) {
    return nullptr;
  }
  op::Shape shape = call.inputs[1].shape;
  View view = ViewsOf(call)[1];
  if (settings.pass == kDataGradient) {
    std::swap(shape[0], shape[1]);
    std::swap(view.strides[0], view.strides[1]);
  }
  WindowTiles tiles(call.inputs[0], result, std::span(shape).subspan(2), settings);
  if (!tiles.clips() || tiles.taps() > kBlockDepth ||
      tiles.window_span() > PanelConvolutionCall::kMostSpan)
    return nullptr;
  const LooseWeight weight(shape, view, tiles.taps());
  return std::make_unique<PanelConvolution<LooseWeight>>(call, std::move(tiles), weight);
}

}  // namespace opzero::host
