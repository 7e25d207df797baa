#include "executor/planner/workspace.h"

#include <algorithm>
#include <vector>

#include "opdev/error.h"

namespace opzero {

int64_t LayOutBlocks(std::span<Block> blocks) {
  constexpr int64_t kMaxBytes = INT64_MAX / 4;
  const auto end_of = [](const Block& block) {
    return (block.offset + block.bytes + kWorkspaceAlignment - 1) & -kWorkspaceAlignment;
  };
  std::vector<const Block*> live;  // By offset.
  int64_t total = 0;
  for (Block& block : blocks) {
    op::Require(block.bytes >= 0 && block.bytes < kMaxBytes && total < kMaxBytes,
                "the workspace would be larger than ", kMaxBytes, " bytes");
    std::erase_if(live, [&](const Block* other) { return other->last_step < block.first_step; });
    block.offset = 0;
    auto next = live.begin();
    for (; next != live.end() && end_of(block) > (*next)->offset; ++next) {
      block.offset = end_of(**next);
    }
    live.insert(next, &block);
    total = std::max(total, block.offset + block.bytes);
  }
  return total;
}

}  // namespace opzero
