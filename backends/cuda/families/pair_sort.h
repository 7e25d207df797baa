// A radix sort of pairs that lie in the workspace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "backends/cuda/families/arguments.h"
#include "backends/cuda/families/radix_sort.h"
#include "opdev/kernel.h"

namespace opzero::cuda {

// Sorts of one count and width place their pairs alike, so one may follow another.
class PairSort {
 public:
  static constexpr int64_t kMaxCount = std::numeric_limits<uint32_t>::max();

  // Keys have room for `key_bits`, and the lowest `compared_bits` of them decide the order.
  PairSort(int64_t count, int key_bits, int compared_bits);
  PairSort(int64_t count, int key_bits) : PairSort(count, key_bits, key_bits) {}

  uint64_t workspace_size() const { return scratch_offset() + scratch_bytes_; }

  // Where the first pairs are to be written.
  Pairs Unsorted(const op::KernelLaunch& launch) const;
  // Takes what Unsorted or an earlier Run gave, and returns where the sorted pairs will be.
  Pairs Run(const Pairs& pairs, const op::KernelLaunch& launch) const;

 private:
  uint64_t scratch_offset() const { return 2 * (keys_bytes_ + values_bytes_); }
  RadixSortBuffers BuffersIn(void* workspace) const;
  Pairs CurrentPairs(const RadixSortBuffers& buffers) const;

  RadixSortSize size_;
  uint64_t keys_bytes_;
  uint64_t values_bytes_;
  size_t scratch_bytes_ = 0;
};

}  // namespace opzero::cuda
