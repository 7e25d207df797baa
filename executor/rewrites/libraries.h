// Fits each call of a vendor's library to what the library takes: moves the elementwise steps after
// it into its epilogue, and copies the operands that it cannot use as they lie. Unlike the planner
// it sees sizes, since a library's answer depends on them.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "executor/planner/overlap.h"

namespace opzero {

struct FittedGraph {
  Graph graph;  // Its memories and scalars are numbered as the recorded graph's.
  std::vector<Overlap> overlaps;
  // Each node with every recorded node that it computes, in order.
  std::vector<std::pair<Value, Value>> origins;
  // The calls whose library refused a longer epilogue, and why.
  std::vector<std::pair<Value, std::string>> refusals;
};

// Null if the graph calls no library. The result follows from the graph and how its operands
// overlap, so it can be cached under them.
std::unique_ptr<const FittedGraph> FitLibraryCalls(const Graph& recorded);

}  // namespace opzero
