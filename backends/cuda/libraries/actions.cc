#include "backends/cuda/libraries/actions.h"

#include <algorithm>

namespace opzero::cuda::libraries {

std::optional<std::vector<Action>> MatchActions(const LibraryCall& call) {
  const std::vector<Instruction>& instructions = call.epilogue.instructions;
  std::vector<Action> actions;
  // After the sums, it must be pairs of an operand and a primitive of that and the value so far.
  for (int32_t value = 0; value + 2 < std::ssize(instructions); value += 2) {
    const Instruction& operand = instructions[value + 1];
    const Instruction& step = instructions[value + 2];
    if (step.opcode != Opcode::kApply || std::min(step.args[0], step.args[1]) != value ||
        std::max(step.args[0], step.args[1]) != value + 1) {
      return std::nullopt;
    }
    const bool is_tensor = operand.opcode == Opcode::kLoad;
    const bool is_zero = operand.opcode == Opcode::kScalar && call.zero_scalars[operand.slot];
    if (is_tensor && step.primitive == op::Primitive::kAdd) {
      actions.push_back(Action::kAdd);
    } else if (is_tensor && step.primitive == op::Primitive::kMul) {
      actions.push_back(Action::kMultiply);
    } else if (is_zero && step.primitive == op::Primitive::kMax) {
      actions.push_back(Action::kRelu);
    } else {
      return std::nullopt;
    }
  }
  if (instructions.size() % 2 != 0 || actions.size() > kMostActions) return std::nullopt;
  return actions;
}

}  // namespace opzero::cuda::libraries
