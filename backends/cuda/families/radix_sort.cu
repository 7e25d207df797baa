#include <cub/device/device_radix_sort.cuh>

#include "backends/cuda/families/radix_sort.h"

namespace opzero::cuda {
namespace {

template <typename Key>
cudaError_t SortAs(const RadixSortSize& size, RadixSortBuffers& buffers, void* scratch,
                   size_t& scratch_bytes, cudaStream_t stream) {
  const int first = buffers.current;
  cub::DoubleBuffer<Key> keys(static_cast<Key*>(buffers.keys[first]),
                              static_cast<Key*>(buffers.keys[first ^ 1]));
  cub::DoubleBuffer<uint32_t> values(buffers.values[first], buffers.values[first ^ 1]);
  const cudaError_t error = cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, values,
                                                            size.count, 0, size.key_bits, stream);
  buffers.current = first ^ keys.selector;
  return error;
}

// Given no scratch memory, CUB only says how much it needs.
cudaError_t Sort(const RadixSortSize& size, RadixSortBuffers& buffers, void* scratch,
                 size_t& scratch_bytes, cudaStream_t stream) {
  return size.wide ? SortAs<uint64_t>(size, buffers, scratch, scratch_bytes, stream)
                   : SortAs<uint32_t>(size, buffers, scratch, scratch_bytes, stream);
}

}  // namespace

cudaError_t RadixSortScratchBytes(const RadixSortSize& size, size_t& bytes) {
  RadixSortBuffers none = {};
  return Sort(size, none, nullptr, bytes, nullptr);
}

cudaError_t RadixSortPairs(const RadixSortSize& size, RadixSortBuffers& buffers, void* scratch,
                           size_t scratch_bytes, cudaStream_t stream) {
  if (scratch == nullptr) return cudaErrorInvalidValue;
  return Sort(size, buffers, scratch, scratch_bytes, stream);
}

}  // namespace opzero::cuda
