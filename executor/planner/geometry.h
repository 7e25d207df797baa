// Puts a graph's exact sizes into a planned step.
#pragma once

#include <span>

#include "executor/planner/plan.h"

namespace opzero {

// The operand's elements before any path. Its offset counts from its memory or temporary.
Layout LayoutOf(const Graph& graph, const Step& step, size_t slot);
// Not an index, or the test of a pad's range.
bool HasMemory(const Graph& graph, const Operand& operand);

Geometry GeometryOf(const Graph& graph, std::span<const Path> paths, const Step& step);

}  // namespace opzero
