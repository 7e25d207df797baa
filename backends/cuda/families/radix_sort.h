// CUB's radix sort behind plain functions, so that nvcc compiles one small file and the simulator
// can replace it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace opzero::cuda {

struct RadixSortSize {
  uint32_t count;
  int key_bits;  // Only this many low bits of a key are compared.
  bool wide;     // Keys are uint64_t, and otherwise uint32_t.
};

// Device memory for the pairs, twice over. Half `current` holds them, and the other is spare.
struct RadixSortBuffers {
  void* keys[2];
  uint32_t* values[2];
  int current;
};

// For the current CUDA device.
cudaError_t RadixSortScratchBytes(const RadixSortSize& size, size_t& bytes);

// Queues a stable ascending sort, and sets `current` to the half in which it will end.
cudaError_t RadixSortPairs(const RadixSortSize& size, RadixSortBuffers& buffers, void* scratch,
                           size_t scratch_bytes, cudaStream_t stream);

}  // namespace opzero::cuda
