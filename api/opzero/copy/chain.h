// The steps of one copy. Each follows the one before, on whichever device, and together they take
// the place of one step on the caller's stream. So a buffer can be used again with no wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "backends/common/copy/strided_copy.h"
#include "runtime/queues.h"

namespace opzero::copy {

// The size of each staging buffer, at most.
inline constexpr int64_t kChunkBytes = int64_t{8} << 20;

class Chain {
 public:
  explicit Chain(runtime::Queue& home) : home_(home), current_(&home) {}
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain();

  // Queues a copy whose sides do not overlap and can be reached by `device`.
  void Move(const StridedCopy& copy, int device);
  // The same by a kernel, even where a transfer would do.
  void Launch(const StridedCopy& copy, int device);
  // For the steps so far, and the stream's work before them.
  void Wait();
  // Makes the caller's stream follow the last step.
  void Finish();

  // Each lives as long as the steps that use it.
  std::byte* DeviceBuffer(int device, int64_t bytes);
  // One of two, of kChunkBytes. Earlier copies may be using it until the next Wait.
  std::byte* PinnedBuffer(size_t turn);

 private:
  struct Staging;

  // The stream's own, which is this chain's alone from the first call on.
  Staging& staging();
  void SwitchTo(int device);

  runtime::Queue& home_;
  runtime::Queue* current_;
  bool under_way_ = false;
  std::unique_lock<ObjectMutex> lock_;
  std::vector<runtime::Block> own_buffers_;
};

}  // namespace opzero::copy
