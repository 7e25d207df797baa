#pragma once

#include "opdev/operator.h"

namespace opzero {

// What becomes of a call whose arguments have been checked. Failures are op::Error.
class Phases {
 public:
  virtual void Plan(const op::OperatorInfo& info, std::span<void* const> arguments,
                    const std::function<void(aclOpExecutor*)>& body, uint64_t& workspace_size,
                    aclOpExecutor*& executor) const = 0;
  virtual void Launch(void* workspace, uint64_t workspace_size, aclOpExecutor* executor,
                      aclrtStream stream) const = 0;

 protected:
  ~Phases() = default;
};

// The executor sets this as the library loads.
inline constinit const Phases* phases = nullptr;

}  // namespace opzero
