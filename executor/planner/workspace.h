// Lays blocks out in the workspace, so that two share bytes only if they are never live together.
#pragma once

#include <cstdint>
#include <span>

namespace opzero {

inline constexpr int64_t kWorkspaceAlignment = 256;

struct Block {
  int64_t bytes;
  int32_t first_step;
  int32_t last_step;
  int64_t offset = 0;
};

// Sets each offset and returns the bytes used. The blocks are in the order of their first steps.
int64_t LayOutBlocks(std::span<Block> blocks);

}  // namespace opzero
