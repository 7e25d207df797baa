#include "executor/planner/hazards.h"

#include <algorithm>

#include "executor/hash_tables.h"

namespace opzero {
namespace {

Sharing SharingOf(const Placement& placement, const Operand& access, const Operand& written) {
  if (access.temporary || written.temporary || !written.written) return Sharing::kNone;
  return placement.SharingOf(access.node, written.node);
}

// Whether each point reads just the element that it then writes.
bool IsInPlace(const Placement& placement, const Operand& read, const Operand& written) {
  return SharingOf(placement, read, written) == Sharing::kIdentical && read.path == written.path &&
         read.gather == kNoValue && read.path >= 0;
}

}  // namespace

std::string_view FindConflict(const Sketch& sketch, const Placement& placement, const Step& step) {
  constexpr std::string_view kDependent = "it reads what the kernel before writes";
  for (const Operand& written : step.operands) {
    if (!written.written) continue;
    for (const Operand& other : step.operands) {
      if (&other == &written) continue;
      if (other.temporary && other.node == written.node) return kDependent;
      if (SharingOf(placement, other, written) == Sharing::kNone) continue;
      if (other.written) return "its output overlaps that of the kernel before";
      if (sketch[other.node].number > sketch[written.node].number) return kDependent;
      if (!IsInPlace(placement, other, written)) return "an output overlaps an input";
    }
  }
  return {};
}

std::vector<Value> FindClobberedLoads(const Sketch& sketch, const Placement& placement,
                                      std::span<const Step> steps) {
  struct Use {
    size_t step;
    const Operand* operand;
  };
  HashMap<Value, std::vector<Use>> uses;
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const Operand& operand : steps[step].operands) {
      if (!operand.temporary) uses[operand.node].push_back({step, &operand});
    }
  }
  std::vector<Value> clobbered;
  for (const auto& [load, store, sharing] : sketch.overlaps) {
    if (sketch[load].kind != NodeKind::kLoad || sketch[load].number > sketch[store].number ||
        !uses.contains(load) || !uses.contains(store)) {
      continue;
    }
    const Use write = uses.at(store).front();
    if (std::ranges::any_of(uses.at(load), [&](const Use& read) {
          return read.step > write.step ||
                 (read.step == write.step && !IsInPlace(placement, *read.operand, *write.operand));
        })) {
      clobbered.push_back(load);
    }
  }
  return clobbered;
}

void MarkAliasedLoads(const Placement& placement, Step& step) {
  for (Instruction& instruction : step.program.instructions) {
    if (instruction.opcode != Opcode::kLoad) continue;
    instruction.aliased = std::ranges::any_of(step.operands, [&](const Operand& written) {
      return IsInPlace(placement, step.operands[instruction.slot], written);
    });
  }
}

}  // namespace opzero
