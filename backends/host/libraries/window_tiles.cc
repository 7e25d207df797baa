#include "backends/host/libraries/window_tiles.h"

#include <algorithm>
#include <utility>

namespace opzero::host {
namespace {

// One axis of a box of positions, with the two offsets that each step along it adds.
struct Stepping {
  int64_t count;
  Progression first;
  Progression second;
};

// Calls `visit` with the offsets of each position in row-major order.
void ForEachOffset(std::span<const Stepping> axes, int64_t first, int64_t second,
                   const auto& visit) {
  const Stepping& axis = axes[0];
  if (axes.size() == 1) {
    for (int64_t i = 0; i < axis.count; ++i) visit(first + axis.first[i], second + axis.second[i]);
    return;
  }
  for (int64_t i = 0; i < axis.count; ++i) {
    ForEachOffset(axes.subspan(1), first + axis.first[i], second + axis.second[i], visit);
  }
}

// One stretch with channels last, and otherwise one for each channel.
Stretches StretchesOf(const Box& part, const View& image) {
  const op::Shape shape = part.shape();
  if (op::NumElements(shape) == 0 || std::ranges::min(image.strides) < 0) return {};
  const bool planar = image.strides[1] > 1;
  int64_t span = 1;
  for (int axis = planar ? 2 : 0; axis < shape.size(); ++axis)
    span += (shape[axis] - 1) * image.strides[axis];
  const int64_t size = op::SizeOf(image.dtype);
  const int64_t count = planar ? shape[1] : 1;
  if (span > 2 * op::NumElements(shape) / count) return {};
  return {image.From(part.start).data, count, span * size, image.strides[1] * size};
}

}  // namespace

WindowTiles::WindowTiles(const op::KernelTensor& source, const op::Shape& result,
                         std::span<const int64_t> window, const ConvolutionCall& settings)
    : axes_{{.source = result[0], .result = result[0]}},
      source_{nullptr, source.dtype, SteppedStrides(source)},
      channels_(source.shape[1]),
      result_(result) {
  for (int i = 0; i < settings.stride.size(); ++i) {
    const int number = TensorAxis(axes_.size());
    WindowAxis& axis = axes_.emplace_back(
        WindowAxis{source.shape[number], result[number], window[i], settings.stride[i],
                   settings.padding[i], window[i] == 1 ? 1 : settings.dilation[i],
                   settings.pass == ConvolutionCall::Pass::kDataGradient});
    if (axis.transposed) continue;
    // A stride that is never taken, or that a window of one pixel takes, is a view of the source.
    if (axis.result == 1) axis.stride = 1;
    if (axis.window > 1 || axis.padding > 0) continue;
    source_.strides[number] *= std::exchange(axis.stride, 1);
    axis.source = axis.result;
  }
  FindClasses();
  const bool pads = std::ranges::max(settings.padding) > 0;
  copies_ =
      source.dtype != kFloat32 || (source_.strides[1] != 1 && channels_ > 1) || (pads && !clips_);
}

void WindowTiles::FindClasses() {
  constexpr int64_t kMostSetting = 64;
  clips_ = std::ranges::all_of(axes_, [](const WindowAxis& axis) {
    return std::max({axis.reach(), axis.padding, axis.stride}) <= kMostSetting;
  });
  for (size_t i = 0; i < axes_.size() && clips_; ++i) classes_[i] = ClassesAlong(axes_[i]);
  clips_ = clips_ && class_count() <= kMostClasses;
  for (size_t i = 0; i < axes_.size() && !clips_; ++i) classes_[i] = {WholeClass(axes_[i])};
}

size_t WindowTiles::class_count() const {
  size_t count = 1;
  for (size_t i = 0; i < axes_.size(); ++i) count *= classes_[i].size();
  return count;
}

auto WindowTiles::ClassAt(size_t kind) const -> std::array<const AxisClass*, kMostAxes> {
  std::array<const AxisClass*, kMostAxes> along{};
  for (size_t i = axes_.size(); i-- > 0; kind /= classes_[i].size()) {
    along[i] = &classes_[i][kind % classes_[i].size()];
  }
  return along;
}

int64_t WindowTiles::taps() const {
  int64_t taps = 1;
  for (const WindowAxis& axis : axes_) taps *= axis.window;
  return taps;
}

double WindowTiles::window_span() const {
  auto span = static_cast<double>(channels_);
  for (const WindowAxis& axis : axes_) span *= static_cast<double>(axis.reach() + 1);
  return span;
}

op::Shape WindowTiles::PieceOfSource() const {
  op::Shape piece = result_;
  piece[1] = channels_;
  for (size_t i = 0; i < axes_.size(); ++i) {
    // Where a transposed piece starts decides whether it reaches one more.
    piece[TensorAxis(i)] =
        axes_[i].Under({0, pixels_[i].piece()}).count + (axes_[i].transposed ? 1 : 0);
  }
  return piece;
}

op::Shape WindowTiles::largest_tile() const {
  op::Shape shape = result_;
  shape[1] = filters_.piece();
  for (size_t i = 0; i < axes_.size(); ++i) shape[TensorAxis(i)] = pixels_[i].piece();
  return shape;
}

Range WindowTiles::FiltersAfter(Range filters) const {
  return filters_[(filters.first / filters_.piece() + 1) % filters_.count()];
}

int64_t WindowTiles::TilePixels() const {
  int64_t pixels = 1;
  for (size_t i = 0; i < axes_.size(); ++i) pixels *= pixels_[i].piece();
  return pixels;
}

int64_t WindowTiles::tiles() const {
  int64_t tiles = filters_.count();
  for (size_t i = 0; i < axes_.size(); ++i) tiles *= pixels_[i].count();
  return tiles;
}

// Cuts the outermost axis that it can into one more piece, or as few more as it takes.
bool WindowTiles::RefinePixels() {
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (pixels_[i].piece() == 1) continue;
    pixels_[i] = {axes_[i].result, 1, pixels_[i].piece() - 1};
    return true;
  }
  return false;
}

void WindowTiles::Cut(const Split& filters, int64_t most_sums, double work) {
  // A copy should fit the second-level cache, but a block of weights should serve many pixels.
  constexpr int64_t kCachedSize = 64 << 10;
  constexpr int64_t kLeastPixels = 128;
  filters_ = filters;
  const int64_t most = std::clamp(most_sums / filters.piece(), kLeastPixels, kMostPixels);
  for (size_t i = 0; i < axes_.size(); ++i) pixels_[i] = {axes_[i].result, 1, most};
  const auto is_too_large = [&] {
    if (TilePixels() > most) return true;
    double size = copies_ ? 1 : 0;
    for (const int64_t length : PieceOfSource()) size *= static_cast<double>(length);
    return size > (TilePixels() > 2 * kLeastPixels ? kCachedSize : PanelConvolutionCall::kMostSpan);
  };
  while (is_too_large() && RefinePixels()) {
  }
  shares_ = SharesFor(static_cast<double>(op::NumElements(result_)) * work);
  while (!SharesEvenly(tiles(), shares_) &&
         ((TilePixels() > kLeastPixels && RefinePixels()) || filters_.Refine())) {
  }
  shares_ = static_cast<int>(std::min<int64_t>(shares_, tiles()));
  strides_ = copies_ ? ChannelsLast(PieceOfSource()) : source_.strides;
}

std::vector<std::vector<Tap>> WindowTiles::ListTaps() const {
  std::vector<std::vector<Tap>> lists(class_count());
  for (size_t kind = 0; kind < lists.size(); ++kind) {
    const auto along = ClassAt(kind);
    std::array<Stepping, kMostAxes> steps{};
    int64_t later = taps();
    for (size_t i = 0; i < axes_.size(); ++i) {
      later /= axes_[i].window;
      steps[i] = {along[i]->tap_count,
                  {0, along[i]->source_step * strides_[TensorAxis(i)]},
                  {along[i]->taps.first * later, along[i]->taps.step * later}};
    }
    ForEachOffset(std::span(steps).first(axes_.size()), 0, 0,
                  [&](int64_t offset, int64_t number) { lists[kind].push_back({offset, number}); });
  }
  return lists;
}

// Consecutive tiles share their pixels.
Box WindowTiles::BoxOf(int64_t tile) const {
  Box box = {result_, result_};
  const auto next = [&](int axis, const Split& split) {
    const Range range = split[std::exchange(tile, tile / split.count()) % split.count()];
    box.start[axis] = range.first;
    box.end[axis] = range.first + range.count;
  };
  next(1, filters_);
  for (size_t i = axes_.size(); i-- > 0;) next(TensorAxis(i), pixels_[i]);
  return box;
}

Box WindowTiles::Under(const Box& box, bool padded) const {
  Box part = box;
  part.start[1] = 0;
  part.end[1] = channels_;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const int axis = TensorAxis(i);
    const Range under = axes_[i].Under({box.start[axis], box.end[axis] - box.start[axis]});
    const auto kept = [&](int64_t at) {
      return padded ? at : std::clamp<int64_t>(at, 0, axes_[i].source);
    };
    part.start[axis] = kept(under.first);
    part.end[axis] = kept(under.first + under.count);
  }
  return part;
}

const float* WindowTiles::Fetch(const Box& box, const View& source, float* copy,
                                op::Dims& origin) const {
  origin = op::Dims::Filled(result_.size(), 0);
  if (!copies_) return reinterpret_cast<const float*>(source.data);
  const Box under = Under(box, /*padded=*/true);
  const Box inside = Under(box, /*padded=*/false);
  origin = under.start;
  if (!clips_ && inside.shape() != under.shape()) std::fill_n(copy, scratch_floats(), 0.0F);
  if (op::NumElements(inside.shape()) != 0) {
    const View to = {reinterpret_cast<std::byte*>(copy), kFloat32, strides_};
    CopyToFloats(inside.shape(), to.From(Box{origin, inside.start}.shape()),
                 source.From(inside.start));
  }
  return copy;
}

void WindowTiles::ForEachTile(int share, void* source, const op::Strides& sum_strides,
                              float* scratch, absl::FunctionRef<void(const Tile&)> visit) const {
  const View placed = {static_cast<std::byte*>(source), source_.dtype, source_.strides};
  std::array<int64_t, kMostPixels> rows;
  std::array<int64_t, kMostPixels> sum_rows;
  std::array<Group, kMostClasses> groups;
  Tile tile = {};
  const auto start_pixels = [&] {
    op::Dims origin;
    tile.source = Fetch(tile.box, placed, scratch, origin);
    size_t group_count = 0;
    size_t row_count = 0;
    for (size_t kind = 0, kinds = class_count(); kind < kinds; ++kind) {
      const auto along = ClassAt(kind);
      std::array<Stepping, kMostAxes> steps{};
      for (size_t i = 0; i < axes_.size(); ++i) {
        const int axis = TensorAxis(i);
        const int64_t start = tile.box.start[axis];
        const auto [first, count] = along[i]->MembersIn({start, tile.box.end[axis] - start});
        const Progression& sources = along[i]->sources;
        const Progression& members = along[i]->members;
        steps[i] = {
            count,
            {(sources[first] - origin[axis]) * strides_[axis], sources.step * strides_[axis]},
            {(members[first] - start) * sum_strides[axis], members.step * sum_strides[axis]}};
      }
      const size_t before = row_count;
      ForEachOffset(std::span(steps).first(axes_.size()), 0, 0, [&](int64_t row, int64_t sum_row) {
        rows[row_count] = row;
        sum_rows[row_count++] = sum_row;
      });
      if (row_count == before) continue;
      groups[group_count++] = {kind, {&rows[before], row_count - before}, &sum_rows[before]};
    }
    tile.groups = std::span(groups).first(group_count);
  };
  const Range mine = ShareOf(tiles(), share, shares_);
  for (int64_t number = mine.first; number < mine.first + mine.count; ++number) {
    tile.box = BoxOf(number);
    tile.filters = {tile.box.start[1], tile.box.end[1] - tile.box.start[1]};
    tile.is_first = number == mine.first;
    if (tile.is_first || tile.filters.first == 0) start_pixels();
    const bool ends_pixels = tile.box.end[1] == result_[1] && number + 1 < tiles();
    tile.next_source =
        ends_pixels ? StretchesOf(Under(BoxOf(number + 1), /*padded=*/false), placed) : Stretches();
    visit(tile);
  }
}

TileWriter::TileWriter(const LibraryCall& call, int64_t unit)
    : views_(ViewsOf(call)),
      epilogue_(call),
      in_output_(views_.back().dtype == kFloat32 && views_.back().strides[1] == 1 &&
                 call.outputs[0].shape[1] % unit == 0) {}

void TileWriter::Run(const WindowTiles& tiles, const KernelArguments& arguments,
                     int64_t spare_floats,
                     absl::FunctionRef<void(const WindowTiles::Tile&, const Sums&)> sum) const {
  const Views views = Placed(views_, arguments);
  const View& out = views.back();
  int64_t companion = 0;
  for (size_t slot = kFactors; slot + 1 < views.size() && in_output_; ++slot) {
    if (views[slot].dtype == kFloat32 && views[slot].strides == out.strides) {
      companion = Distance(out.data, views[slot].data);
    }
  }
  op::Shape shape = tiles.largest_tile();
  shape[1] = StrideFor(shape[1]);
  const int64_t sums_size = in_output_ ? 0 : op::NumElements(shape);
  RunShares(tiles.shares(), [&](int share) {
    const int64_t reserved = epilogue_.scratch_bytes();
    const int64_t floats = spare_floats + sums_size + tiles.scratch_floats();
    auto* spare =
        reinterpret_cast<float*>(Scratch(reserved + floats * int64_t{sizeof(float)}) + reserved);
    View sums = {reinterpret_cast<std::byte*>(spare + spare_floats), kFloat32,
                 in_output_ ? out.strides : ChannelsLast(shape)};
    tiles.ForEachTile(share, views[0].data, sums.strides, spare + spare_floats + sums_size,
                      [&](const WindowTiles::Tile& tile) {
                        if (in_output_) sums = out.From(tile.box.start);
                        sum(tile, {reinterpret_cast<float*>(sums.data), companion, spare,
                                   in_output_ ? Stretches() : StretchesOf(tile.box, out)});
                        WriteBox(epilogue_, tile.box, sums, views, arguments.scalars);
                      });
  });
}

}  // namespace opzero::host
