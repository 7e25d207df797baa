#include "backends/host/fused/access.h"

#include <algorithm>
#include <cstring>

#include "backends/host/fused/places.h"
#include "backends/host/loops/avx2.h"
#include "backends/host/loops/bits.h"

namespace opzero::host {
namespace {

// Rows shorter than this are moved a column at a time.
constexpr int64_t kShortRow = 8;

// The part of a tile's `count` coordinates along kX or kY at which the pad is in range.
Interval Middle(const Walk& walk, const Tile& tile, int axis, int64_t count) {
  const int64_t begin = std::clamp<int64_t>(walk.in_range[axis].begin - tile.at[axis], 0, count);
  return {begin, std::clamp(walk.in_range[axis].end - tile.at[axis], begin, count)};
}

// Reads `rows` evenly spaced rows: the middle of each as a run, and then the edges by columns.
template <int64_t kSize>
void ReadPaddedRows(const Walk& walk, const Tile& tile, const std::byte* in, int64_t rows,
                    std::byte* out) {
  const int64_t cols = tile.cols;
  const int64_t x_stride = walk.strides[kX] * walk.pads[kX].step;
  const int64_t y_stride = walk.strides[kY] * walk.pads[kY].step;
  const auto column = [&](int64_t x) {
    return in + Along(walk, kX, tile.at[kX] + x).position * kSize;
  };
  const auto [left, right] = Middle(walk, tile, kX, cols);
  if (left < right && x_stride == 1) {
    CopyRows({out + left * kSize, cols * kSize, column(left), y_stride * kSize, rows,
              (right - left) * kSize});
  } else if (left < right) {
    const std::byte* run = column(left);
    for (int64_t y = 0; y < rows; ++y) {
      CopyRun<kSize>(out + (y * cols + left) * kSize, 1, run + y * y_stride * kSize, x_stride,
                     right - left);
    }
  }
  if (walk.pads[kX].mode == PadMode::kConstant) return;
  for (const Interval edge : {Interval{0, left}, Interval{right, cols}}) {
    for (int64_t x = edge.begin; x < edge.end; ++x) {
      CopyRun<kSize>(out + x * kSize, cols, column(x), y_stride, rows);
    }
  }
}

template <int64_t kSize>
Value ReadPaddedTile(const Walk& walk, std::byte* base, const Tile& tile, const std::byte* fill,
                     std::byte* reg) {
  const Place outer = Outer(walk, tile);
  if (!outer.inside) return Repeated(fill, kSize, reg);
  const auto [left, right] = Middle(walk, tile, kX, tile.cols);
  const auto [top, bottom] = Middle(walk, tile, kY, tile.rows);
  const bool has_sides = right - left < tile.cols;
  const bool has_ends = bottom - top < tile.rows;
  if (!has_sides && !has_ends) {
    const Place corner = outer + Along(walk, kX, tile.at[kX]) + Along(walk, kY, tile.at[kY]);
    return Read({base + corner.position * kSize, walk.strides[kX] * walk.pads[kX].step,
                 walk.strides[kY] * walk.pads[kY].step},
                tile, kSize, reg);
  }
  if ((has_sides && walk.pads[kX].mode == PadMode::kConstant) ||
      (has_ends && walk.pads[kY].mode == PadMode::kConstant)) {
    Fill<kSize>(reg, fill, tile.count());
  }
  for (int64_t y = 0; y < tile.rows;) {
    const int64_t rows = y == top ? std::max<int64_t>(bottom - top, 1) : 1;
    if (const Place row = outer + Along(walk, kY, tile.at[kY] + y); row.inside) {
      ReadPaddedRows<kSize>(walk, tile, base + row.position * kSize, rows,
                            reg + y * tile.cols * kSize);
    }
    y += rows;
  }
  return InRegister(reg, tile.count(), kSize);
}

// May write up to seven elements too many.
void CountUp(int64_t* out, int64_t first, int64_t step, int64_t count) {
  using Four [[gnu::vector_size(32)]] = uint64_t;
  const auto stride = static_cast<uint64_t>(step);
  Four lower = static_cast<uint64_t>(first) + Four{0, stride, 2 * stride, 3 * stride};
  Four upper = lower + 4 * stride;
  for (int64_t i = 0; i < count; i += 8, lower += 8 * stride, upper += 8 * stride) {
    std::memcpy(out + i, &lower, sizeof lower);
    std::memcpy(out + i + 4, &upper, sizeof upper);
  }
}

}  // namespace

Value Copy(const Plane& from, const Tile& tile, int size, std::byte* reg) {
  const int64_t rows = tile.rows;
  const int64_t cols = tile.cols;
  const bool even_rows = from.x_stride == 0 || cols == 1;
  if (even_rows && (from.y_stride == 0 || rows == 1)) return Repeated(from.data, size, reg);
  if (from.IsDense(tile)) {
    std::memcpy(reg, from.data, rows * cols * size);
  } else if (from.y_stride == 1 && rows > 1 && !even_rows && from.x_stride != 1) {
    Transpose({reg, cols, from.data, from.x_stride, rows, cols}, size);
  } else if (from.x_stride == 1 && cols >= kShortRow) {
    CopyRows({reg, cols * size, from.data, from.y_stride * size, rows, cols * size});
  } else {
    VisitSize(size, [=, plane = from]<int64_t kSize> {
      if (cols < std::min(rows, kShortRow)) {
        for (int64_t x = 0; x < cols; ++x) {
          CopyRun<kSize>(reg + x * kSize, cols, plane.data + x * plane.x_stride * kSize,
                         plane.y_stride, rows);
        }
        return;
      }
      for (int64_t y = 0; y < rows; ++y) {
        ReadRun<kSize>(reg + y * cols * kSize, plane.data + y * plane.y_stride * kSize,
                       plane.x_stride, cols);
      }
    });
  }
  return {reg, AdvanceOf(size), false, even_rows};
}

void Write(const Plane& to, const Tile& tile, int size, const std::byte* reg) {
  if (to.x_stride == 1 && tile.cols >= kShortRow) {
    CopyRows({to.data, to.y_stride * size, reg, tile.cols * size, tile.rows, tile.cols * size});
    return;
  }
  VisitSize(size, [reg, plane = to, rows = tile.rows, cols = tile.cols]<int64_t kSize> {
    if (cols < std::min(rows, kShortRow)) {
      for (int64_t x = 0; x < cols; ++x) {
        CopyRun<kSize>(plane.data + x * plane.x_stride * kSize, plane.y_stride, reg + x * kSize,
                       cols, rows);
      }
      return;
    }
    for (int64_t y = 0; y < rows; ++y) {
      CopyRun<kSize>(plane.data + y * plane.y_stride * kSize, plane.x_stride,
                     reg + y * cols * kSize, 1, cols);
    }
  });
}

Value ReadPadded(const Walk& walk, void* address, const Tile& tile, const std::byte* fill,
                 std::byte* reg) {
  return VisitSize(walk.size, [&]<int64_t kSize> {
    return ReadPaddedTile<kSize>(walk, static_cast<std::byte*>(address), tile, fill, reg);
  });
}

Value Positions(const Walk& walk, const Tile& tile, std::byte* reg) {
  auto* out = reinterpret_cast<int64_t*>(reg);
  if (op::HasAxis(walk.padded, kX) || tile.cols < kShortRow) {
    ForEachPlace(walk, tile, [out](int64_t i, Place place) { out[i] = place.position; });
    return InRegister(reg, tile.count(), sizeof *out);
  }
  const int64_t step = walk.strides[kX];
  const int64_t first = Outer(walk, tile).position + tile.at[kX] * step;
  const auto start = [&](int64_t y) { return first + Along(walk, kY, tile.at[kY] + y).position; };
  if (step == 0 && tile.rows == 1) {
    *out = start(0);
    return InRegister(reg, 1, sizeof *out);
  }
  static const auto count_up = ForThisProcessor<CountUp>();
  for (int64_t y = 0; y < tile.rows; ++y) count_up(out + y * tile.cols, start(y), step, tile.cols);
  return InRegister(reg, tile.count(), sizeof *out);
}

Value Insides(const Walk& walk, const Tile& tile, std::byte* reg) {
  ForEachPlace(walk, tile,
               [reg](int64_t i, Place place) { reg[i] = static_cast<std::byte>(place.inside); });
  return InRegister(reg, tile.count(), 1);
}

}  // namespace opzero::host
