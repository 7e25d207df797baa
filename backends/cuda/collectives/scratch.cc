#include "backends/cuda/collectives/scratch.h"

#include <algorithm>
#include <bit>

namespace opzero::cuda {

OwnedEvent EventAtEndOf(cudaStream_t stream, int device) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  OwnedEvent owner(event, {device});
  Check(cudaEventRecord(event, stream), "cudaEventRecord");
  return owner;
}

OwnedStream NewSideStream(int device) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  return {stream, {device}};
}

ScratchPool::Loan ScratchPool::Borrow(size_t bytes, bool captured) {
  constexpr size_t kLeastBytes = 512;
  const size_t capacity = std::max(captured ? bytes : std::bit_ceil(bytes), kLeastBytes);
  if (!captured) {
    if (const auto idle = idle_.extract(capacity)) return {idle.mapped(), capacity};
  }
  void* address = nullptr;
  Check(cudaMalloc(&address, capacity), "cudaMalloc of a collective's scratch memory");
  if (!captured) blocks_.push_back({address, {device_}});
  return {static_cast<std::byte*>(address), capacity};
}

}  // namespace opzero::cuda
