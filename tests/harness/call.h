// One call of an operator, step by step, for the cases that expect.h does not cover.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "tests/harness/device.h"
#include "tests/harness/operator.h"

namespace harness {

class Call {
 public:
  // Puts the arguments on the device.
  Call(Operator op, Arguments arguments, Placement placement = Placement::kBetweenGuardBytes);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Phase 1. On success it provides exactly the reported workspace, poisoned and misaligned.
  aclnnStatus Plan();
  void MakeRepeatable();
  // Phase 2, which uses up an executor that is not repeatable.
  aclnnStatus Launch(const Stream& stream) { return Launch(stream, workspace_size_); }
  aclnnStatus Launch(const Stream& stream, uint64_t claimed_workspace_size);
  // A client may do this as soon as phase 2 has returned.
  void DestroyDescriptors();
  // Gives the tensors their first contents again. The workspace stays as it is.
  void Reset();

  // Outputs hold their expected values, and no other byte of a storage or a guard has changed. On
  // legacy, the same as IsUntouched.
  testing::AssertionResult HasResults() const;
  // No byte has changed, in the workspace either.
  testing::AssertionResult IsUntouched() const;
  // The present contents of all the storages.
  Bytes Snapshot() const;

  aclOpExecutor* executor() const { return executor_; }
  uint64_t workspace_size() const { return workspace_size_; }
  uint64_t LaunchCount() const;
  const std::vector<Handle>& handles() const { return handles_; }
  // The storage of a tensor argument, or of one member of a list.
  void* base(size_t argument, size_t member = 0) const;

 private:
  Handle CreateHandle(const Argument& argument) const;
  testing::AssertionResult Compare(bool outputs_written) const;

  Operator op_;
  Arguments arguments_;
  Placement placement_;
  std::map<const Storage*, DeviceBuffer> buffers_;
  std::vector<Handle> handles_;
  aclOpExecutor* executor_ = nullptr;
  bool repeatable_ = false;
  uint64_t workspace_size_ = 0;
  std::optional<DeviceBuffer> workspace_;
};

}  // namespace harness
