#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "backends/cuda/runtime/owned.h"

namespace opzero::cuda {

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

// These need `device` to be current.
OwnedEvent EventAtEndOf(cudaStream_t stream, int device);
OwnedStream NewSideStream(int device);

// Device memory that is lent to calls. None is freed until the pool is, since cudaFree waits for
// every kernel, and so perhaps for another rank.
class ScratchPool {
 public:
  struct Loan {
    std::byte* address;
    size_t capacity;
  };

  explicit ScratchPool(int device) : device_(device) {}

  // What a graph has captured stays until the process ends.
  Loan Borrow(size_t bytes, bool captured);
  void Return(Loan loan) { idle_.emplace(loan.capacity, loan.address); }

 private:
  int device_;
  std::vector<Owned<void*, cudaFree>> blocks_;
  std::multimap<size_t, std::byte*> idle_;
};

}  // namespace opzero::cuda
