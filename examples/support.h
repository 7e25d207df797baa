// The little that an example needs around the C interface: device tensors, and both phases of a
// call.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "acl/acl.h"
#include "opzero/opzero.h"

namespace example {

inline void Check(aclError status) {
  if (status != ACL_SUCCESS) throw std::runtime_error(aclGetRecentErrMsg());
}

// The legacy flavor runs every call, but writes no result to check.
inline bool FlavorComputes() { return std::string_view(opzGetFlavor()) != "legacy"; }

using DeviceMemory = std::unique_ptr<void, decltype(&aclrtFree)>;

inline DeviceMemory Allocate(size_t bytes) {
  void* memory = nullptr;
  if (bytes > 0) Check(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
  return {memory, aclrtFree};
}

// A dense tensor on the device. It starts as `values`, or as zeros.
template <typename T, aclDataType kType>
class DeviceTensor {
 public:
  explicit DeviceTensor(const std::vector<int64_t>& shape, std::vector<T> values = {})
      : count_(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies())),
        memory_(Allocate(bytes())),
        descriptor_(aclCreateTensor(shape.data(), shape.size(), kType, nullptr, 0, ACL_FORMAT_ND,
                                    shape.data(), shape.size(), memory_.get()),
                    aclDestroyTensor) {
    values.resize(count_);
    Check(aclrtMemcpy(memory_.get(), bytes(), values.data(), bytes(), ACL_MEMCPY_HOST_TO_DEVICE));
  }

  operator aclTensor*() const { return descriptor_.get(); }

  std::vector<T> Download() const {
    std::vector<T> values(count_);
    Check(aclrtMemcpy(values.data(), bytes(), memory_.get(), bytes(), ACL_MEMCPY_DEVICE_TO_HOST));
    return values;
  }

 private:
  size_t bytes() const { return count_ * sizeof(T); }

  size_t count_;
  DeviceMemory memory_;
  std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)> descriptor_;
};

using FloatTensor = DeviceTensor<float, ACL_FLOAT>;
using ByteTensor = DeviceTensor<uint8_t, ACL_UINT8>;

// Phase 1 of an operator, with the workspace that it asks for.
class Call {
 public:
  template <typename Phase1, typename... Arguments>
  explicit Call(Phase1* phase1, const Arguments&... arguments) {
    aclOpExecutor* executor = nullptr;
    Check(phase1(arguments..., &workspace_size_, &executor));
    executor_.reset(executor);
    Check(aclSetAclOpExecutorRepeatable(executor));
    workspace_ = Allocate(workspace_size_);
  }

  // Phase 2 on the default stream, and the wait for it.
  void Run() const {
    Check(opzExecute(workspace_.get(), workspace_size_, executor_.get(), nullptr));
    Check(aclrtSynchronizeStream(nullptr));
  }

  uint64_t workspace_size() const { return workspace_size_; }

  uint64_t launch_count() const {
    uint64_t count = 0;
    Check(opzGetLaunchCount(executor_.get(), &count));
    return count;
  }

  const char* plan(const char* format = "text") const {
    const char* text = nullptr;
    Check(opzDescribePlan(executor_.get(), format, &text));
    return text;
  }

 private:
  uint64_t workspace_size_ = 0;
  DeviceMemory workspace_{nullptr, aclrtFree};
  std::unique_ptr<aclOpExecutor, decltype(&aclDestroyAclOpExecutor)> executor_{
      nullptr, aclDestroyAclOpExecutor};
};

}  // namespace example
