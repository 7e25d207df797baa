#pragma once

#include <future>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "backends/cuda/optional/nccl.h"

namespace opzero::cuda {

// Before NCCL's first call, which fixes the choice for the process. NCCL_SOCKET_IFNAME overrides.
void ConfineNcclTo(const std::string& interface);

// NCCL listens for the id's ranks, on a thread of its own, until they have all come.
nccl::UniqueId NewNcclId();

// A communicator of NCCL's, none of whose calls waits for another rank.
class NcclCommunicator {
 public:
  // Starts to connect, on the current device.
  void Open(const nccl::UniqueId& id, int rank, int count);

  // False while it connects, or has yet to put the latest group in its stream. Until then neither
  // it nor that stream may be given more. Fails if NCCL has met an error.
  bool IsReady() const;

  void Group(absl::FunctionRef<void(nccl::Comm*)> calls) const;

  // Closes it on a thread of its own, since NCCL waits there for the device, and for every graph
  // that has captured a call to be destroyed. Aborting first ends its kernels; one that is not
  // ready can only be aborted. `used` is released afterwards.
  std::future<void> Close(bool abort, std::shared_ptr<const void> used);

 private:
  nccl::Comm* handle_ = nullptr;
  int device_ = 0;
};

}  // namespace opzero::cuda
