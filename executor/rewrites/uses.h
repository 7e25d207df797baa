// Who reads each value of a graph, counting only what some store depends on.
#pragma once

#include <cstdint>
#include <vector>

#include "opdev/graph/graph.h"

namespace opzero {

struct Uses {
  int32_t count = 0;         // 1 for a store.
  Value user = kNoValue;     // Any one of them.
  bool from_memory = false;  // Whether a call or a gather reads it.
};

inline std::vector<Uses> FindUses(const Graph& graph) {
  std::vector<Uses> uses(graph.size());
  for (Value value = graph.size() - 1; value >= 0; --value) {
    const Node& node = graph[value];
    if (node.kind == NodeKind::kStore) uses[value].count = 1;
    if (uses[value].count == 0) continue;
    const auto use = [&](Value input, bool from_memory) {
      uses[input] = {uses[input].count + 1, value, uses[input].from_memory || from_memory};
    };
    for (const Value input : graph.inputs(value)) {
      use(input, node.kind == NodeKind::kCall ||
                     (node.kind == NodeKind::kGather && input == node.args[0]));
    }
    if (node.kind == NodeKind::kCall && graph[value + 1].args[1] != kNoValue) {
      use(graph[value + 1].args[1], true);
    }
  }
  return uses;
}

}  // namespace opzero
