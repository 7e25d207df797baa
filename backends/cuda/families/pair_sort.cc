#include "backends/cuda/families/pair_sort.h"

#include "backends/cuda/fused/schedule.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "backends/cuda/runtime/check.h"

namespace opzero::cuda {
namespace {

uint64_t ArrayBytes(int64_t count, int64_t element_size) {
  constexpr int64_t kAlignment = 256;
  return DivideUp(count * element_size, kAlignment) * kAlignment;
}

// CUB returns the thread's unread error as its own, even one that the program has dealt with.
// A fault of the device cannot be cleared, and so is still reported.
void DropUnreadError() { cudaGetLastError(); }

}  // namespace

PairSort::PairSort(int64_t count, int key_bits, int compared_bits)
    : size_{static_cast<uint32_t>(count), compared_bits,
            key_bits > std::numeric_limits<uint32_t>::digits},
      keys_bytes_(ArrayBytes(count, size_.wide ? sizeof(uint64_t) : sizeof(uint32_t))),
      values_bytes_(ArrayBytes(count, sizeof(uint32_t))) {
  const BesideCapture scope;
  DropUnreadError();
  Check(RadixSortScratchBytes(size_, scratch_bytes_), "cub::DeviceRadixSort::SortPairs");
}

Pairs PairSort::Unsorted(const op::KernelLaunch& launch) const {
  return CurrentPairs(BuffersIn(launch.workspace));
}

Pairs PairSort::Run(const Pairs& pairs, const op::KernelLaunch& launch) const {
  RadixSortBuffers buffers = BuffersIn(launch.workspace);
  buffers.current = pairs.keys == buffers.keys[0] ? 0 : 1;
  DropUnreadError();
  Check(RadixSortPairs(size_, buffers, static_cast<std::byte*>(launch.workspace) + scratch_offset(),
                       scratch_bytes_, static_cast<cudaStream_t>(launch.stream)),
        "cub::DeviceRadixSort::SortPairs");
  return CurrentPairs(buffers);
}

RadixSortBuffers PairSort::BuffersIn(void* workspace) const {
  auto* keys = static_cast<std::byte*>(workspace);
  std::byte* values = keys + 2 * keys_bytes_;
  return {
      {keys, keys + keys_bytes_},
      {reinterpret_cast<uint32_t*>(values), reinterpret_cast<uint32_t*>(values + values_bytes_)},
      0};
}

Pairs PairSort::CurrentPairs(const RadixSortBuffers& buffers) const {
  return {buffers.keys[buffers.current], buffers.values[buffers.current], size_.count, size_.wide};
}

}  // namespace opzero::cuda
