#include "executor/planner/paths.h"

namespace opzero {

int32_t PathTable::Number(const Path& path) {
  const auto [entry, added] = numbers_.try_emplace(path, paths_.size());
  if (added) paths_.push_back(path);
  return entry->second;
}

int32_t PathTable::Through(AxisMap map, int32_t path) {
  Path inner = paths_[path];
  inner.axes = map.Then(inner.axes);
  // A single element is the same everywhere, whatever views follow.
  return inner.axes == AxisMap() ? Direct({}) : Number(inner);
}

int32_t PathTable::Into(Value node, int32_t path) {
  return sketch_[sketch_[node].args[0]].long_axes == 0 ? Direct({}) : IntoPad(node, path);
}

int32_t PathTable::IntoPad(Value node, int32_t path) {
  return Number({path, node, sketch_[sketch_[node].args[0]].identity()});
}

op::AxisSet PathTable::DomainAxes(int32_t path) const {
  op::AxisSet axes = paths_[path].axes.Image();
  for (; paths_[path].node != kNoValue; path = paths_[path].parent) {
    const SketchNode& view = sketch_[paths_[path].node];
    if (view.kind == NodeKind::kReshape && axes != 0) axes = view.long_axes;
    axes = paths_[paths_[path].parent].axes.Image(axes);
  }
  return axes;
}

}  // namespace opzero
