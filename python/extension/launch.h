// Runs executors and copies where their tensors are.
#pragma once

#include <memory>
#include <optional>

#include "python/extension/tensors.h"

namespace opzero::python {

// One phase 2. It is made and destroyed with the GIL, and its methods are called without.
class Launch {
 public:
  explicit Launch(const Place& place);

  void Reserve(uint64_t workspace_size);
  // On the CPU it also reports faults, such as an index out of range.
  void Run(aclOpExecutor* executor) const;

 private:
  const Place& place_;
  std::optional<Flavor::HostStream> host_stream_;
  aclrtStream stream_;
  std::unique_ptr<std::byte[]> host_block_;
  nb::object device_block_;
  void* workspace_ = nullptr;
  uint64_t workspace_size_ = 0;
};

// dst = src, on any two devices.
void Copy(nb::handle dst, nb::handle src, bool non_blocking);

}  // namespace opzero::python
