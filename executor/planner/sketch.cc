#include "executor/planner/sketch.h"

#include <algorithm>

#include "absl/types/span.h"
#include "executor/hash_tables.h"

namespace opzero {

Sketch Sketch::Of(const Graph& graph, std::span<const Overlap> overlaps) {
  Sketch sketch;
  sketch.call_operands.assign(graph.call_operands().begin(), graph.call_operands().end());
  sketch.overlaps.assign(overlaps.begin(), overlaps.end());
  sketch.nodes.reserve(graph.size());
  HashMap<absl::Span<const int64_t>, int32_t> classes;
  // The first node of the same shape. In a small graph a search is quicker than a table.
  const auto class_of = [&](Value value) {
    constexpr Value kMostSearched = 16;
    const std::span<const int64_t> shape = graph.lengths(value);
    if (graph.size() > kMostSearched)
      return classes.try_emplace({shape.data(), shape.size()}, value).first->second;
    Value first = 0;
    while (!std::ranges::equal(graph.lengths(first), shape)) ++first;
    return first;
  };
  for (Value value = 0; value < graph.size(); ++value) {
    const std::span<const int64_t> shape = graph.lengths(value);
    const op::AxisSet unit_axes = UnitAxes(shape);
    sketch.nodes.push_back({graph[value], class_of(value), static_cast<uint8_t>(shape.size()),
                            static_cast<uint8_t>(unit_axes),
                            static_cast<uint8_t>(((1U << shape.size()) - 1) & ~unit_axes),
                            std::ranges::count(shape, 0) != 0});
  }
  return sketch;
}

std::span<const Value> Sketch::inputs(Value value) const {
  return InputsOf(nodes[value], call_operands);
}

}  // namespace opzero
