#include "opdev/graph/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace opzero {

op::AxisSet UnitAxes(std::span<const int64_t> shape) {
  op::AxisSet axes = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) axes |= 1U << axis;
  }
  return axes;
}

std::optional<AxisMap> MatchIgnoringUnitAxes(const op::Shape& from, const op::Shape& to) {
  AxisMap map;
  for (int source = 0, target = 0;; ++source, ++target) {
    while (source < from.size() && from[source] == 1) ++source;
    while (target < to.size() && to[target] == 1) ++target;
    if (source == from.size() && target == to.size()) return map;
    if (source == from.size() || target == to.size() || from[source] != to[target]) {
      return std::nullopt;
    }
    map.Set(source, target);
  }
}

Layout MapAxes(const Layout& layout, AxisMap map, const op::Shape& shape) {
  Layout result{shape, op::Strides::Filled(shape.size(), 0), layout.offset};
  for (int axis = 0; axis < layout.shape.size(); ++axis) {
    if (map[axis] != AxisMap::kNone) result.strides[map[axis]] = layout.strides[axis];
  }
  return result;
}

Layout SliceLayout(const Layout& layout, const op::Dims& starts, const op::Dims& steps,
                   const op::Shape& shape) {
  Layout result{shape, layout.strides, layout.offset};
  if (op::NumElements(shape) == 0) return result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    result.offset += starts[axis] * layout.strides[axis];
    if (shape[axis] > 1) result.strides[axis] *= steps[axis];
  }
  return result;
}

std::optional<Layout> ReshapeLayout(const Layout& layout, const op::Shape& shape) {
  Layout result{shape, op::DenseStrides(shape), layout.offset};
  if (op::IsDense(layout.shape, layout.strides)) return result;
  // From the last axis on, each new axis takes its elements from a run of old axes that are evenly
  // spaced as a whole.
  int source = layout.shape.size() - 1;
  int64_t run_length = 1;
  int64_t run_stride = 0;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    for (; run_length % shape[axis] != 0; --source) {
      if (layout.shape[source] == 1) continue;
      if (run_length == 1) run_stride = layout.strides[source];
      if (layout.strides[source] != run_stride * run_length) return std::nullopt;
      run_length *= layout.shape[source];
    }
    result.strides[axis] = run_stride;
    run_length /= shape[axis];
    if (run_length > 1) run_stride *= shape[axis];
  }
  return result;
}

op::Dims AxesByStride(const op::Strides& strides) {
  op::Dims order = strides;
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](int64_t axis) { return std::pair(~strides.data()[axis], axis); };
  // Insertion, because std::stable_sort allocates.
  for (int64_t* next = order.begin(); next != order.end(); ++next) {
    std::rotate(std::ranges::upper_bound(order.begin(), next, key(*next), {}, key), next, next + 1);
  }
  return order;
}

Layout PermuteLayout(const Layout& layout, const op::Dims& order) {
  Layout result = layout;
  for (int axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = layout.shape.data()[order[axis]];
    result.strides[axis] = layout.strides.data()[order[axis]];
  }
  return result;
}

}  // namespace opzero
