// Products of which one factor is converted for cuBLASLt, a block at a time, in a bounded
// workspace.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "backends/cuda/fused/schedule.h"
#include "opdev/backend/library.h"

namespace opzero::cuda::libraries {

// Tests lower these, to reach with small tensors what large ones do.
struct StagingLimits {
  int64_t factor_bytes = 64 << 20;
  int64_t sum_bytes = 32 << 20;  // For float32 results that a kernel of ours finishes.
};

constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return DivideUp(value, multiple) * multiple;
}

// An axis in parts of one length, but for a shorter last one.
struct Cut {
  // Few and even parts of at most `most`, which is positive. They fill the library's tiles.
  static Cut Of(int64_t length, int64_t most);

  int64_t parts() const { return DivideUp(length, part); }
  int64_t PartAt(int64_t first) const { return std::min(part, length - first); }

  int64_t length = 1;
  int64_t part = 1;
};

struct BlockShape {
  auto operator<=>(const BlockShape&) const = default;

  int64_t batches;
  int64_t rows;
  int64_t columns;
};

// One launch of cuBLASLt for each shape of block that three cuts leave.
class BlockProducts {
 public:
  // Nothing if the library refuses any. A block has at most Product::kMostBatchesPerCall batches.
  static std::optional<BlockProducts> Bind(
      const Cut& batches, const Cut& rows, const Cut& columns,
      absl::FunctionRef<LibraryCall(const BlockShape&)> call_of);

  // Adds an array to the workspace, and returns its offset.
  int64_t Reserve(int64_t bytes);
  uint64_t workspace_size() const { return workspace_size_; }

  void Run(const BlockShape& shape, std::span<void* const> addresses,
           const op::KernelLaunch& launch) const;

 private:
  std::map<BlockShape, std::unique_ptr<BoundKernel>> products_;
  int64_t workspace_size_ = 0;  // The library's part comes first.
};

inline void* BytesPast(void* address, int64_t bytes) {
  return static_cast<std::byte*>(address) + bytes;
}

}  // namespace opzero::cuda::libraries
