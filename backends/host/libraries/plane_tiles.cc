#include "backends/host/libraries/plane_tiles.h"

#include <algorithm>
#include <utility>

#include "backends/host/libraries/convolution_call.h"

namespace opzero::host {

bool PlaneTiles::Suits(const LibraryCall& call, const ConvolutionCall& settings) {
  // Past these, most of a copy would go unused.
  constexpr int64_t kMostReach = 256;
  const int64_t most_stride = settings.pass == ConvolutionCall::Pass::kDataGradient ? 1 : 4;
  const op::Shape& w = OperandAt(call, settings.w_slot(call)).shape;
  const auto suits = [&](int i) {
    return settings.stride[i] <= most_stride && settings.dilation[i] * (w[2 + i] - 1) <= kMostReach;
  };
  return w.size() == 4 && suits(0) && suits(1);
}

// A data gradient, which has no stride here, is the convolution with its window reversed.
PlaneTiles::PlaneTiles(const LibraryCall& call, const ConvolutionCall& settings,
                       int64_t most_pixels) {
  const bool reverses = settings.pass == ConvolutionCall::Pass::kDataGradient;
  const auto along = [&](int i) {
    const auto length = [&](size_t slot) { return OperandAt(call, slot).shape[2 + i]; };
    WindowAxis axis = {length(settings.x_slot(call)), length(settings.y_slot(call)),
                       length(settings.w_slot(call)), settings.stride[i],
                       settings.padding[i],           settings.dilation[i]};
    if (!reverses) return axis;
    std::swap(axis.source, axis.result);
    axis.padding = axis.reach() - axis.padding;
    return axis;
  };
  down_ = along(0);
  across_ = along(1);
  // Rows share most of their source, so a tile should have a few.
  const int64_t least_rows = std::min<int64_t>(down_.result, 4);
  const int64_t most = most_pixels / (down_.stride * across_.stride);
  cols_ = {across_.result, kGranule,
           RoundUp(std::max<int64_t>(most / least_rows, 8 * kGranule), kGranule)};
  rows_ = {down_.result, 1, std::max(most / cols_.piece(), least_rows)};
  pitch_ = RoundUp(cols_.piece(), kGranule) + across_.reach() / across_.stride;
  phase_size_ = down_.Under({0, rows_.piece()}).count * pitch_;
  source_rows_ = RowsBy(down_.stride * pitch_);
  const int64_t count = down_.window * across_.window;
  for (int64_t tap = 0; tap < count; ++tap) {
    const int64_t row = tap / across_.window * down_.dilation;
    const int64_t col = tap % across_.window * across_.dilation;
    taps_.push_back({col % across_.stride * phase_size_ + row * pitch_ + col / across_.stride,
                     reverses ? count - 1 - tap : tap});
  }
}

std::vector<int64_t> PlaneTiles::RowsBy(int64_t stride) const {
  std::vector<int64_t> starts(rows_.piece());
  for (int64_t row = 0; row < rows_.piece(); ++row) starts[row] = row * stride;
  return starts;
}

TappedRows PlaneTiles::RowsOf(const Tile& tile, const float* copy) const {
  return {.x = copy,
          .x_rows = std::span(source_rows_).first(tile.rows.count),
          .taps = taps_,
          .cols = std::max(tile.cols.count, kGranule)};
}

void PlaneTiles::Fetch(const Matrix& source, const Tile& tile, float* copy, bool has_zeros) const {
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
}

}  // namespace opzero::host
