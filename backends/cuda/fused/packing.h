// How a program's values are spread over the lanes of a thread.
#pragma once

#include <algorithm>
#include <vector>

#include "backends/cuda/fused/layout.h"
#include "opdev/graph/program.h"

namespace opzero::cuda {

inline constexpr int kVectorBytes = 16;

struct ValuePacking {
  bool varies = false;    // From lane to lane.
  bool moved = false;     // Read or written a pack at a time.
  bool vectored = false;  // And by vector instructions, where aligned.
  int saved_at = -1;      // Its first byte among those that split rows keep in the workspace.
};

struct Packing {
  int lanes = 1;
  int vector = 1;  // Lanes that one vector holds.
  int tile_bits = 0;
  int saved_bytes = 0;
  std::vector<ValuePacking> values;  // One for each instruction.

  int AlignmentOf(op::DataType dtype) const {
    return std::min(kVectorBytes, vector * op::SizeOf(dtype));
  }
};

Packing ChoosePacking(const Program& program, const Layout& layout);

}  // namespace opzero::cuda
