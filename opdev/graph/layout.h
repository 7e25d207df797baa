// Where a view's elements lie, and the views that can be had by changing that alone.
#pragma once

#include <cstdint>
#include <optional>

#include "opdev/shape.h"

namespace opzero {

// For each axis of an input, the axis of the result that runs along it, if any.
class AxisMap {
 public:
  static constexpr int kNone = 15;

  // Leaves out the axes in `except`.
  static AxisMap Identity(int rank, op::AxisSet except = 0) {
    AxisMap map;
    for (int axis = 0; axis < rank; ++axis) {
      if (!op::HasAxis(except, axis)) map.Set(axis, axis);
    }
    return map;
  }

  int operator[](int axis) const { return static_cast<int>(nibbles_ >> 4 * axis & kNone); }

  void Set(int axis, int target) {
    nibbles_ ^= static_cast<uint32_t>((*this)[axis] ^ target) << 4 * axis;
  }

  // This map followed by `next`.
  AxisMap Then(AxisMap next) const {
    AxisMap map;
    for (int axis = 0; axis < op::kMaxRank; ++axis) {
      if ((*this)[axis] != kNone) map.Set(axis, next[(*this)[axis]]);
    }
    return map;
  }

  // The result's axes that the input's `axes` map to.
  op::AxisSet Image(op::AxisSet axes = ~op::AxisSet{0}) const {
    op::AxisSet image = 0;
    for (int axis = 0; axis < op::kMaxRank; ++axis) {
      if (op::HasAxis(axes, axis) && (*this)[axis] != kNone) image |= 1U << (*this)[axis];
    }
    return image;
  }

  static AxisMap FromBits(uint32_t bits) {
    AxisMap map;
    map.nibbles_ = bits;
    return map;
  }
  uint32_t bits() const { return nibbles_; }
  friend bool operator==(AxisMap, AxisMap) = default;

 private:
  uint32_t nibbles_ = ~uint32_t{0};
};

struct Layout {
  op::Shape shape;
  op::Strides strides;
  int64_t offset = 0;

  static Layout Dense(const op::Shape& shape) { return {shape, op::DenseStrides(shape)}; }
};

// The axes of length 1.
op::AxisSet UnitAxes(std::span<const int64_t> shape);

// The map between two shapes that are equal but for axes of length 1; nothing if they differ more.
std::optional<AxisMap> MatchIgnoringUnitAxes(const op::Shape& from, const op::Shape& to);

// Axes of `shape` that the map does not reach repeat the data.
Layout MapAxes(const Layout& layout, AxisMap map, const op::Shape& shape);

Layout SliceLayout(const Layout& layout, const op::Dims& starts, const op::Dims& steps,
                   const op::Shape& shape);

// The same elements in row-major order under another shape; nothing if no strides give that.
std::optional<Layout> ReshapeLayout(const Layout& layout, const op::Shape& shape);

// The axes from the largest stride to the smallest, ties in their own order.
op::Dims AxesByStride(const op::Strides& strides);

Layout PermuteLayout(const Layout& layout, const op::Dims& order);

}  // namespace opzero
