#include "executor/planner/workspace.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "opdev/error.h"

namespace opzero {
namespace {

int64_t EndOf(const Block& block) {
  return (block.offset + block.bytes + kWorkspaceAlignment - 1) & -kWorkspaceAlignment;
}

// Each block takes the first gap at its first step.
int64_t LayOutInOrder(std::span<Block> blocks) {
  constexpr int64_t kMaxBytes = INT64_MAX / 4;
  std::vector<const Block*> live;  // By offset.
  int64_t total = 0;
  for (Block& block : blocks) {
    op::Require(block.bytes >= 0 && block.bytes < kMaxBytes && total < kMaxBytes,
                "the workspace would be larger than ", kMaxBytes, " bytes");
    std::erase_if(live, [&](const Block* other) { return other->last_step < block.first_step; });
    block.offset = 0;
    auto next = live.begin();
    for (; next != live.end() && EndOf(block) > (*next)->offset; ++next) {
      block.offset = EndOf(**next);
    }
    live.insert(next, &block);
    total = std::max(total, block.offset + block.bytes);
  }
  return total;
}

// No small block splits the room that a large one needs. The time is quadratic.
int64_t LayOutLargestFirst(std::span<Block> blocks) {
  std::vector<Block*> waiting;
  for (Block& block : blocks) waiting.push_back(&block);
  std::ranges::stable_sort(waiting, std::greater(), &Block::bytes);
  std::vector<const Block*> placed;  // By offset.
  int64_t total = 0;
  for (Block* block : waiting) {
    block->offset = 0;
    for (const Block* other : placed) {
      if (other->last_step < block->first_step || block->last_step < other->first_step) continue;
      if (EndOf(*block) <= other->offset) break;
      block->offset = std::max(block->offset, EndOf(*other));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), block);
    total = std::max(total, block->offset + block->bytes);
  }
  return total;
}

}  // namespace

int64_t LayOutBlocks(std::span<Block> blocks) {
  const int64_t total = LayOutInOrder(blocks);
  // A second try must save enough to be worth its time, and its sums must not overflow.
  constexpr int64_t kFewBytes = int64_t{1} << 20, kMaxBlocks = 1024;
  if (total < kFewBytes || total > INT64_MAX / (2 * kMaxBlocks) || blocks.size() < 3 ||
      std::ssize(blocks) > kMaxBlocks) {
    return total;
  }
  std::vector<Block> other(blocks.begin(), blocks.end());
  const int64_t other_total = LayOutLargestFirst(other);
  if (other_total < total) std::ranges::copy(other, blocks.begin());
  return std::min(total, other_total);
}

}  // namespace opzero
