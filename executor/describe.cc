#include "executor/describe.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "absl/strings/str_split.h"
#include "executor/geometry.h"

namespace opzero {
namespace {

// The positions of the recorded ops that have a part in the step.
std::set<ptrdiff_t> OpsOf(const Step& step, std::span<const Recorder::RecordedOp> ops) {
  std::set<ptrdiff_t> positions;
  for (const Value node : step.covered) {
    const auto op = std::ranges::upper_bound(ops, node, {}, &Recorder::RecordedOp::end);
    if (op != ops.end() && op->begin <= node) positions.insert(op - ops.begin());
  }
  return positions;
}

void DescribeOperands(const Graph& graph, const Step& step, std::ostream& out) {
  for (size_t slot = 0; slot < step.operands.size(); ++slot) {
    const Operand& operand = step.operands[slot];
    if (operand.node == kNoValue) continue;
    const Node& node = graph[operand.node];
    if (node.kind == NodeKind::kIndex && !operand.temporary) continue;
    const Layout layout = LayoutOf(graph, operand);
    out << "    #" << slot << (operand.written ? " writes " : " reads ") << node.dtype << ' '
        << layout.shape;
    if (!op::IsDense(layout.shape, layout.strides)) out << " with strides " << layout.strides;
    const bool in_workspace = operand.temporary || graph.memories()[node.slot].workspace_bytes > 0;
    out << (in_workspace ? " in the workspace\n" : "\n");
  }
}

void DescribeStep(const Graph& graph, const Step& step, std::ostream& out) {
  out << step.name();
  if (step.kind == Step::Kind::kFused) {
    const op::Shape shape = graph.shape(step.domain.node);
    out << " of " << shape;
    if (step.domain.reduced_axes != 0) {
      out << " to " << op::ReducedShape(shape, step.domain.reduced_axes, true);
    }
  }
  out << '\n';
  if (!step.why_separate.empty()) out << "    separate because " << step.why_separate << '\n';
  DescribeOperands(graph, step, out);
  for (const std::string_view line :
       absl::StrSplit(ToString(step.program), '\n', absl::SkipEmpty())) {
    out << "      " << line << '\n';
  }
}

}  // namespace

std::string DescribeAsText(std::string_view name, const Recorder& recorder,
                           const BoundPlan& bound) {
  std::ostringstream out;
  out << name << " on " << FlavorName() << ": launches " << bound.launch_count()
      << ", workspace bytes " << bound.workspace_size() << "\n  recorded:";
  const std::span<const Recorder::RecordedOp> ops = recorder.recorded_ops();
  for (const Recorder::RecordedOp& op : ops) out << ' ' << op.op->name;
  out << (ops.empty() ? " nothing\n" : "\n");
  int number = 0;
  for (const Step& step : bound.plan().steps) {
    out << "  kernel " << ++number << " (";
    const char* separator = "";
    for (const ptrdiff_t op : OpsOf(step, ops)) {
      out << std::exchange(separator, " ") << ops[op].op->name;
    }
    out << "): ";
    DescribeStep(recorder.graph(), step, out);
  }
  return out.str();
}

}  // namespace opzero
