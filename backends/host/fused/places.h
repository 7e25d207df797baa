// Where the points of a tile lie, for the files that define access.h.
#pragma once

#include "backends/host/fused/access.h"
#include "backends/host/loops/bits.h"

namespace opzero::host {

// Part of a position, and whether the constant pads that went into it are in range.
struct Place {
  int64_t position;
  bool inside;

  Place operator+(Place other) const { return {position + other.position, inside && other.inside}; }
};

inline Place Along(const Walk& walk, int axis, int64_t coordinate) {
  if (!op::HasAxis(walk.padded, axis)) return {walk.strides[axis] * coordinate, true};
  const AxisPad& pad = walk.pads[axis];
  const int64_t j = pad.start + pad.step * coordinate;
  return {walk.strides[axis] * pad.Resolve(j), pad.mode != PadMode::kConstant || pad.InRange(j)};
}

// All but the parts along kX and kY.
inline Place Outer(const Walk& walk, const Tile& tile) {
  Place place{walk.offset, !walk.outside};
  for (int axis = kY + 1; axis < walk.rank; ++axis)
    place = place + Along(walk, axis, tile.at[axis]);
  return place;
}

// Calls `visit(i, place)` for each point of the tile.
template <typename Visitor>
void ForEachPlace(const Walk& walk, const Tile& tile, Visitor visit) {
  const Place outer = Outer(walk, tile);
  const int64_t cols = tile.cols;
  const int64_t first = tile.at[kX];
  const int64_t stride = walk.strides[kX];
  for (int64_t y = 0; y < tile.rows; ++y) {
    const Place row = outer + Along(walk, kY, tile.at[kY] + y);
    if (op::HasAxis(walk.padded, kX)) {
      for (int64_t x = 0; x < cols; ++x) visit(y * cols + x, row + Along(walk, kX, first + x));
    } else {
      for (int64_t x = 0; x < cols; ++x)
        visit(y * cols + x, row + Place{(first + x) * stride, true});
    }
  }
}

inline Value Repeated(const std::byte* element, int size, std::byte* reg) {
  Fill(reg, element, kGranule, size);
  return {reg, 0, false, true};
}

// May write kFillOverrun bytes too many.
template <int64_t kSize>
void ReadRun(std::byte* out, const std::byte* in, int64_t stride, int64_t count) {
  if (stride == 0) {
    Fill<kSize>(out, in, count);
  } else {
    CopyRun<kSize>(out, 1, in, stride, count);
  }
}

}  // namespace opzero::host
