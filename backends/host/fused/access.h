// Moves a tile between a tensor and a register.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>

#include "backends/host/fused/tiling.h"
#include "backends/host/loops/bits.h"
#include "backends/host/loops/loop.h"

namespace opzero::host {

// A tile's worth of elements.
struct Value {
  const std::byte* data;
  int16_t advance;  // As in Source; narrow, so that a Value is returned in two registers.
  bool exact;       // It lies in a tensor, so nothing may be read past its end.
  bool even_rows;   // Each row is known to repeat one element.
  // Only routines and gathers take a value whose rows lie apart, by this many bytes. With no
  // `advance`, each row is then a single element.
  int32_t row_advance = kDense;

  static constexpr int32_t kDense = std::numeric_limits<int32_t>::min();

  bool dense() const { return row_advance == kDense; }
  bool repeats() const { return advance == 0; }
  Source source() const { return {data, advance}; }
};

constexpr int16_t AdvanceOf(int size) { return static_cast<int16_t>(kGranule * size); }

// The first `count` elements of a register. A lone element is made to repeat.
inline Value InRegister(std::byte* reg, int64_t count, int size) {
  if (count > 1) return {reg, AdvanceOf(size), false, false};
  if (size == 4) {
    Fill<4>(reg, reg, kGranule);
  } else {
    Fill(reg, reg, kGranule, size);
  }
  return {reg, 0, false, true};
}

// Elements of one size, placed by two strides.
struct Plane {
  std::byte* data;
  int64_t x_stride;
  int64_t y_stride;

  bool IsDense(const Tile& tile) const {
    return (x_stride == 1 || tile.cols == 1) && (y_stride == tile.cols || tile.rows == 1);
  }
};

// Where a tile begins, as if the walk had no pads.
inline Plane PlaneOf(const Walk& walk, void* address, const Tile& tile) {
  int64_t position = walk.offset;
  for (int axis = 0; axis < walk.rank; ++axis) position += walk.strides[axis] * tile.at[axis];
  return {static_cast<std::byte*>(address) + position * walk.size, walk.strides[kX],
          walk.strides[kY]};
}

Value Copy(const Plane& from, const Tile& tile, int size, std::byte* reg);

// Leaves the elements where they lie if it can.
inline Value Read(const Plane& from, const Tile& tile, int size, std::byte* reg) {
  if (!from.IsDense(tile) || tile.count() < kGranule) return Copy(from, tile, size, reg);
  return {from.data, AdvanceOf(size), true, false};
}

// For a value that only routines use, which can leave rows where they lie. `may_repeat` is as
// Walk::repeats.
inline Value ReadRows(const Plane& from, const Tile& tile, int size, bool may_repeat,
                      std::byte* reg) {
  const bool runs = from.x_stride == 1 && !from.IsDense(tile);
  const bool repeats = may_repeat && from.y_stride != 0 && tile.rows > 1;
  if ((!runs && !repeats) || tile.cols < kGranule || std::abs(from.y_stride) > kFarthestRows) {
    return Read(from, tile, size, reg);
  }
  return {from.data, AdvanceOf(runs ? size : 0), true, false,
          static_cast<int32_t>(from.y_stride * size)};
}

// For a value that only gathers use, which can leave one index for each row where it lies.
inline Value ReadIndices(const Plane& from, const Tile& tile, int size, std::byte* reg) {
  if (from.x_stride != 0 || tile.rows == 1 || std::abs(from.y_stride) >= kFarthestRows) {
    return Read(from, tile, size, reg);
  }
  return {from.data, 0, true, true, static_cast<int32_t>(from.y_stride * size)};
}

void Write(const Plane& to, const Tile& tile, int size, const std::byte* reg);

// `fill` is the element that stands outside a constant pad.
Value ReadPadded(const Walk& walk, void* address, const Tile& tile, const std::byte* fill,
                 std::byte* reg);

// Indices of two bytes are keys into a table at `address` that has an entry for each.
struct Indices {
  Value value;
  int size;
  uint32_t* fault;
  Source ahead;            // What to prefetch while keys are looked up.
  int64_t later_rows = 0;  // After the tile's, whose indices may be read too.
};
Value Gather(const Walk& walk, void* address, const Tile& tile, const Indices& indices,
             std::byte* reg);

// As Opcode::kIndex and Opcode::kInside.
Value Positions(const Walk& walk, const Tile& tile, std::byte* reg);
Value Insides(const Walk& walk, const Tile& tile, std::byte* reg);

}  // namespace opzero::host
