// A Program with its instructions merged wherever one loop can do the work of several.
#pragma once

#include <vector>

#include "backends/host/loops/loop.h"
#include "opdev/graph/program.h"

namespace opzero::host {

inline constexpr int32_t kNoSlot = -1;

// No node is a kStore: the kApply that makes the value stores it, and nothing else uses that value.
struct Node : Instruction {
  // As in Signature.
  bool then_add = false;
  bool of_squares = false;       // A sum that squares its argument first.
  bool of_non_positive = false;  // Its argument is a value less its row's maximum.
  int32_t store = kNoSlot;
};

// One node per instruction. Those that were merged into others stay, unused.
std::vector<Node> MergeInstructions(const Program& program);

Signature SignatureOf(const Node& node, const std::vector<Node>& nodes);

// Roughly the time per element, where an addition takes 1.
int CostOf(const Node& node);

}  // namespace opzero::host
