#include "backends/host/fused/nodes.h"

#include <algorithm>
#include <utility>

namespace opzero::host {
namespace {

using op::DataType;
using op::Primitive;

bool Applies(const Node& node, Primitive primitive) {
  return node.opcode == Opcode::kApply && node.primitive == primitive;
}

class Merger {
 public:
  explicit Merger(const Program& program)
      : reduces_(program.reduce_passes > 0), uses_(program.instructions.size()) {
    for (const Instruction& instruction : program.instructions) {
      nodes_.push_back({instruction});
      for (const int32_t arg : instruction.args) {
        if (arg != kNoValue) ++uses_[arg];
      }
      nodes_.back().of_non_positive =
          Applies(nodes_.back(), Primitive::kExp) && IsLessItsMaximum(nodes_[instruction.args[0]]);
    }
  }

  std::vector<Node> Merge() && {
    for (Node& node : nodes_) {
      if (node.opcode == Opcode::kStore) {
        MergeStore(node);
      } else if (node.opcode == Opcode::kReduce) {
        MergeIntoSum(node);
      } else if (Applies(node, Primitive::kCast)) {
        MergeNarrowing(node);
      } else if (node.opcode == Opcode::kApply) {
        MergeWidenings(node);
        MergeProduct(node);
      }
    }
    return std::move(nodes_);
  }

 private:
  bool IsLessItsMaximum(const Node& node) const {
    if (!Applies(node, Primitive::kSub)) return false;
    const Node& taken = nodes_[node.args[1]];
    return taken.opcode == Opcode::kReduce && taken.primitive == Primitive::kMax &&
           taken.args[0] == node.args[0];
  }

  // Whether `user` can take over the work of `arg` without doing it twice or more often.
  bool Owns(const Node& user, int32_t arg) const {
    return uses_[arg] == 1 && nodes_[arg].opcode == Opcode::kApply &&
           nodes_[arg].level == user.level;
  }

  bool Replace(Node& node, const Node& merged) const {
    const bool exists = CanFold(SignatureOf(merged, nodes_));
    if (exists) node = merged;
    return exists;
  }

  void MergeWidenings(Node& node) const {
    for (size_t i = 0; i < node.args.size() && node.args[i] != kNoValue; ++i) {
      const Node& cast = nodes_[node.args[i]];
      if (!Applies(cast, Primitive::kCast) || cast.level != node.level) continue;
      Node merged = node;
      merged.args[i] = cast.args[0];
      if (cast.dtype == DataType::kFloat32) Replace(node, merged);
    }
  }

  // A float32 sum takes in a widening or a square.
  void MergeIntoSum(Node& sum) const {
    const Node& term = nodes_[sum.args[0]];
    if (sum.primitive != Primitive::kAdd || sum.dtype != DataType::kFloat32) return;
    const bool squares =
        Applies(term, Primitive::kMul) && !term.then_add && term.args[0] == term.args[1];
    if (!(squares || Applies(term, Primitive::kCast)) || term.level != Level::kElement) return;
    if (FindFloatSum(nodes_[term.args[0]].dtype, squares) == nullptr) return;
    sum.args[0] = term.args[0];
    sum.of_squares = squares;
  }

  void MergeProduct(Node& node) const {
    if (node.primitive != Primitive::kAdd) return;
    for (const int side : {0, 1}) {
      Node merged = nodes_[node.args[side]];
      if (!Owns(node, node.args[side]) || merged.primitive != Primitive::kMul) continue;
      if (merged.then_add || merged.dtype != DataType::kFloat32) continue;
      merged.then_add = true;
      merged.args[2] = node.args[1 - side];
      merged.ready = node.ready;
      if (Replace(node, merged)) return;
    }
  }

  void MergeNarrowing(Node& cast) const {
    Node merged = nodes_[cast.args[0]];
    if (!Owns(cast, cast.args[0]) || merged.dtype != DataType::kFloat32) return;
    merged.dtype = cast.dtype;
    Replace(cast, merged);
  }

  void MergeStore(Node& store) const {
    const int32_t slot = store.slot;
    if (store.level == Level::kUniform) store.level = reduces_ ? Level::kRow : Level::kElement;
    if (Owns(store, store.args[0])) {
      store = nodes_[store.args[0]];
    } else {
      store.opcode = Opcode::kApply;
      store.primitive = Primitive::kCast;
    }
    store.store = slot;
  }

  bool reduces_;
  std::vector<Node> nodes_;
  std::vector<int> uses_;
};

}  // namespace

std::vector<Node> MergeInstructions(const Program& program) { return Merger(program).Merge(); }

Signature SignatureOf(const Node& node, const std::vector<Node>& nodes) {
  Signature signature{.primitive = node.primitive, .out = node.dtype, .then_add = node.then_add};
  for (int i = 0; i < signature.arity(); ++i) signature.in[i] = nodes[node.args[i]].dtype;
  return signature;
}

int CostOf(const Node& node) {
  const int width = std::max(op::SizeOf(node.dtype) / 4, 1);
  if (node.opcode == Opcode::kGather || node.opcode == Opcode::kIndex) return 4;
  if (node.opcode != Opcode::kApply) return width;
  using enum op::PrimitiveCost;
  switch (op::InfoOf(node.primitive).cost) {
    case kDivision:
      return 3 * width * width;
    case kSeries:
    case kPeriodic:
      return 8 * width * width * width;
    case kLong:
      return 64;
    default:
      return width;
  }
}

}  // namespace opzero::host
