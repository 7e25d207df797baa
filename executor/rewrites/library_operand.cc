#include "executor/rewrites/library_operand.h"

#include <cstdlib>

namespace opzero {
namespace {

// The view that gives `layout` from a dense tensor of `shape`, if there is one.
std::optional<AxisMap> ViewOfDense(const op::Shape& shape, const Layout& layout) {
  const op::Strides dense = op::DenseStrides(shape);
  AxisMap map;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    for (int target = 0; target < layout.shape.size(); ++target) {
      if (layout.shape[target] == shape[axis] && layout.strides[target] == dense[axis]) {
        map.Set(axis, target);
      }
    }
    if (map[axis] == AxisMap::kNone) return std::nullopt;
  }
  return map;
}

}  // namespace

LibraryOperand LibraryOperand::Of(const Graph& graph, Value value, const op::Shape& shape,
                                  bool for_epilogue, AxisMap axes) {
  AxisMap map = AxisMap::Identity(graph[value].rank, UnitAxes(graph.lengths(value))).Then(axes);
  for (;; value = graph[value].args[0]) {
    const Node& node = graph[value];
    if (node.kind == NodeKind::kView) {
      map = node.map.Then(map);
    } else if (!for_epilogue || node.kind != NodeKind::kApply ||
               node.primitive != op::Primitive::kCast || node.dtype != op::DataType::kFloat32 ||
               !op::kHalfTypes.Contains(graph.dtype(node.args[0]))) {
      break;
    }
  }
  const Layout own = graph[value].kind == NodeKind::kLoad ? graph.layout(value)
                                                          : Layout::Dense(graph.shape(value));
  const bool reshapes_output = graph[value].kind == NodeKind::kReshape &&
                               graph[graph[value].args[0]].kind == NodeKind::kOutput;
  if (for_epilogue && reshapes_output) value = graph[value].args[0];
  return {value, map, graph.dtype(value), MapAxes(own, map, shape)};
}

bool LibraryOperand::IsExpressible(const Graph& graph) const {
  return graph[base].kind == NodeKind::kLoad || ViewOfDense(graph.shape(base), layout);
}

Value LibraryOperand::Emit(Graph& graph, const op::KernelTensor& wanted) const {
  const Layout ordered = PermuteLayout(layout, MemoryOrder(wanted.strides));
  const Value value =
      graph[base].kind == NodeKind::kLoad
          ? graph.Readdress(base, ordered)
          : graph.View(base, *ViewOfDense(graph.shape(base), ordered), ordered.shape);
  if (IsLaidOutAlike(tensor(), wanted)) return value;
  return graph.Copy(value, wanted.dtype);
}

bool IsLaidOutAlike(const op::KernelTensor& a, const op::KernelTensor& b) {
  for (int axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] != 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.dtype == b.dtype;
}

op::Dims MemoryOrder(op::Strides strides) {
  for (int64_t& stride : strides) stride = stride == 0 ? INT64_MAX : std::abs(stride);
  return AxesByStride(strides);
}

}  // namespace opzero
