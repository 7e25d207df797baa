#include "executor/planner/domain.h"

#include <ranges>
#include <utility>
#include <vector>

#include "executor/hash_tables.h"

namespace opzero {

PlacedWrite FindDomain(const Sketch& sketch, const Placement& placement, const Write& write) {
  // No kernel holds more, so a reduction that is further away could not join this one.
  constexpr size_t kMaxVisits = 256;
  const SketchNode& root = sketch[write.value];
  // Each node with the map from its axes to the written value's.
  std::vector<std::pair<Value, AxisMap>> pending = {{write.value, root.identity()}};
  HashSet<Value> visited;
  while (!pending.empty() && visited.size() < kMaxVisits) {
    const auto [value, axes] = pending.back();
    pending.pop_back();
    if (placement.IsTemporary(value) && value != write.target) continue;
    if (!visited.insert(value).second) continue;
    const SketchNode& node = sketch[value];
    if (node.kind == NodeKind::kView) pending.emplace_back(node.args[0], node.map.Then(axes));
    if (node.kind == NodeKind::kGather) pending.emplace_back(node.args[1], axes);
    if (node.kind == NodeKind::kApply) {
      for (const Value input : std::views::reverse(sketch.inputs(value))) {
        pending.emplace_back(input, sketch[input].rank == 0 ? AxisMap() : axes);
      }
    }
    if (node.kind != NodeKind::kReduce) continue;

    const Domain domain{node.args[0], node.axes};
    if (axes.Image() == root.long_axes) {
      AxisMap inverse;
      for (int axis = 0; axis < node.rank; ++axis) {
        if (axes[axis] != AxisMap::kNone) inverse.Set(axes[axis], axis);
      }
      return {write, domain, inverse, true};
    }
    if (sketch[domain.node].shape_class == root.shape_class && axes == node.identity()) {
      return {write, domain, root.identity()};
    }
  }
  return {write, {write.value}, root.identity()};
}

}  // namespace opzero
