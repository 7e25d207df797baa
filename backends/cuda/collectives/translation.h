// A call of ours as NCCL's calls.
#pragma once

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "backends/cuda/jit/device_kernel.h"
#include "backends/cuda/optional/nccl.h"
#include "opdev/backend/collectives.h"

namespace opzero::cuda {

inline size_t BytesOf(const collectives::Call& call) { return call.count * op::SizeOf(call.dtype); }

// NCCL reduces no 16-bit integers. In 32 bits, their results have the same low half.
DeviceKernel LoadWidthConversion();

class Translation {
 public:
  // Queues what must come before NCCL's group: a copy of the input, if it has to be widened or the
  // output would overwrite it. `lend` gives memory that lasts as long as the call.
  Translation(const collectives::Call& call, const collectives::Ranks& ranks, cudaStream_t stream,
              const DeviceKernel& conversion, absl::FunctionRef<std::byte*(size_t)> lend);

  // Within the group.
  void Issue(nccl::Comm* communicator) const;
  // Queues what must come after it.
  void Finish() const;

 private:
  // In elements. A buffer that has no parts is each rank's whole.
  struct Part {
    uint64_t offset, count;
  };

  Part Sent(int rank) const;
  Part Received(int rank) const;
  // From the buffer's start to the end of its last part.
  uint64_t Extent(Part (Translation::*part)(int) const) const;
  bool Exchanges() const;
  bool IsInPlace() const;
  void Convert(void* to, const void* from, uint64_t count, bool widens) const;

  const collectives::Call& call_;
  int own_, count_;
  cudaStream_t stream_;
  const DeviceKernel& conversion_;
  // As NCCL sees them.
  op::DataType dtype_;
  const std::byte* input_;
  std::byte* output_;
};

}  // namespace opzero::cuda
