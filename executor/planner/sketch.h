// A graph with its sizes, addresses and scalar values left out. The planner sees nothing else, so a
// sketch's bytes are a complete key for its plan.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "executor/planner/overlap.h"
#include "opdev/graph/graph.h"

namespace opzero {

struct SketchNode : NodeStructure {
  int32_t shape_class;  // Equal for equal shapes.
  uint8_t rank;
  uint8_t unit_axes;
  uint8_t long_axes;  // The others.
  bool empty;

  AxisMap identity() const { return AxisMap::Identity(rank, unit_axes); }
};

struct Sketch {
  static Sketch Of(const Graph& graph, std::span<const Overlap> overlaps);

  const SketchNode& operator[](Value value) const { return nodes[value]; }
  Value size() const { return static_cast<Value>(nodes.size()); }
  std::span<const Value> inputs(Value value) const;

  std::vector<SketchNode> nodes;
  std::vector<Value> call_operands;
  std::vector<Overlap> overlaps;
};

}  // namespace opzero
