// Products on panels of b, which a packed weight has already and any other b is copied to.
#pragma once

#include <cstdint>
#include <memory>

#include "backends/host/libraries/matmul_tiles.h"

namespace opzero::host {

// A block of b is to stay in the second-level cache, beside the next, while rows of a pass by.
inline constexpr int64_t kBlockDepth = 768;
// So are a tile's sums, and what the epilogue reads with them.
inline constexpr int64_t kCachedSums = 24 << 10;
// The columns of a block of this depth.
int64_t BlockColumns(int64_t depth);

std::unique_ptr<BoundKernel> BindOnPanels(MatMulTiles tiles);

}  // namespace opzero::host
