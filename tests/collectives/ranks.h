// Ranks as forked processes. The test's own process never uses the runtime, so they can.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "acl/acl.h"
#include "gmock/gmock.h"
#include "hccl/hccl.h"
#include "tests/harness/harness.h"

#define EXPECT_OK(call) EXPECT_EQ(call, ACL_SUCCESS) << aclGetRecentErrMsg()

namespace harness {

struct Rank {
  void Join() { EXPECT_OK(HcclCommInitRootInfo(count, &info, own, &comm)); }
  // What the call or the stream's next synchronisation says, or nothing if both succeed.
  std::string FailureOf(HcclResult status) const;

  // By SIGKILL.
  void Die() const;

  uint32_t own;
  uint32_t count;
  HcclRootInfo info;
  aclrtStream stream;
  HcclComm comm = nullptr;
};

// Each runs `body` with rank 0's root info, and then destroys its communicator if it has one.
void OnRanksApart(uint32_t count, const std::function<void(Rank&)>& body);
// The same, once they have joined.
void OnRanks(uint32_t count, const std::function<void(Rank&)>& body);

// Waits, outside the product, until `count` calls of this have been made among the ranks.
void Meet(int count);

class DeviceArray {
 public:
  explicit DeviceArray(const Array& values);
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { aclrtFree(data_); }

  void* At(int64_t position = 0) const;
  Array Read(const Rank& rank) const;

 private:
  Array like_;
  void* data_ = nullptr;
};

}  // namespace harness
