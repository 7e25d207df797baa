// Repeatable executors and the address setters.
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "opzero/opzero.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Ints = std::vector<int32_t>;

// Sixteen int32 on the device, 0 to 15, and descriptors of them.
class RebindTest : public ComputingTest {
 protected:
  void SetUp() override {
    ComputingTest::SetUp();
    if (!IsSkipped()) memory_ = std::make_unique<DeviceBuffer>(Iota(ACL_INT32, {16}).bytes());
  }

  void TearDown() override {
    EXPECT_EQ(aclDestroyAclOpExecutor(executor_), ACL_SUCCESS);
    for (const aclTensor* tensor : tensors_) aclDestroyTensor(tensor);
    aclDestroyScalar(one_);
  }

  void* At(int position) const { return static_cast<int32_t*>(memory_->data()) + position; }

  aclTensor* Unowned(int position, int64_t length) const {
    return aclCreateTensor(&length, 1, ACL_INT32, nullptr, 0, ACL_FORMAT_ND, &length, 1,
                           At(position));
  }
  aclTensor* Pair(int position) { return tensors_.emplace_back(Unowned(position, 2)); }

  void Planned(aclnnStatus status) {
    Succeed(status);
    Succeed(aclSetAclOpExecutorRepeatable(executor_));
  }
  void PlanSub(aclTensor* x, aclTensor* y, aclTensor* out) {
    Planned(aclnnSubGetWorkspaceSize(x, y, one_, out, &size_, &executor_));
  }

  Ints Read(int position, int count) const {
    Succeed(aclrtSynchronizeStream(nullptr));
    Ints values(count);
    std::memcpy(values.data(), memory_->Read().data() + position * sizeof(int32_t),
                count * sizeof(int32_t));
    return values;
  }
  Ints RunAndRead(int position, int count = 2) {
    Succeed(opzExecute(nullptr, 0, executor_, nullptr));
    return Read(position, count);
  }

  static constexpr int32_t kOne = 1;
  aclScalar* one_ = aclCreateScalar(&kOne, ACL_INT32);
  std::unique_ptr<DeviceBuffer> memory_;
  std::vector<aclTensor*> tensors_;
  aclOpExecutor* executor_ = nullptr;
  uint64_t size_ = 0;
};

TEST_F(RebindTest, EachSetterCountsItsOwnKind) {
  PlanSub(Pair(0), Pair(2), Pair(14));
  EXPECT_EQ(RunAndRead(14), (Ints{-2, -2}));
  Succeed(aclSetTensorAddr(executor_, 1, nullptr, At(5)));
  EXPECT_EQ(RunAndRead(14), (Ints{-5, -5}));
  Succeed(AclSetInputTensorAddr(executor_, 0, nullptr, At(8)));
  Succeed(aclSetOutputTensorAddr(executor_, 0, nullptr, At(12)));
  EXPECT_EQ(RunAndRead(12, 4), (Ints{3, 3, -5, -5}));
  Succeed(AclSetTensorAddr(executor_, 2, nullptr, At(10)));
  Succeed(aclSetInputTensorAddr(executor_, 0, tensors_[1], At(1)));  // The descriptor wins.
  EXPECT_EQ(RunAndRead(10), (Ints{7, 7}));
  Succeed(AclSetOutputTensorAddr(executor_, 0, nullptr, At(4)));
  EXPECT_EQ(RunAndRead(3), (Ints{3, 7}));
}

TEST_F(RebindTest, ADescriptorGivenTwiceMovesByIndexOrAsAWhole) {
  aclTensor* twice = Pair(0);
  PlanSub(twice, twice, Pair(14));
  Succeed(aclSetTensorAddr(executor_, 1, twice, At(3)));
  EXPECT_EQ(RunAndRead(14), (Ints{-3, -3}));
  Succeed(opzRebindTensor(executor_, twice, At(7)));
  EXPECT_EQ(RunAndRead(14), (Ints{0, 0}));
}

TEST_F(RebindTest, ANewDescriptorIsNotTakenForADestroyedOne) {
  aclTensor* x = Unowned(0, 2);
  aclTensor* y = Unowned(2, 2);
  PlanSub(x, y, Pair(14));
  aclDestroyTensor(x);
  aclDestroyTensor(y);
  // The allocator tends to hand the two addresses out again, in the other order.
  aclTensor* new_x = Pair(9);
  aclTensor* new_y = Pair(4);
  Succeed(aclSetInputTensorAddr(executor_, 0, new_x, At(9)));
  Succeed(aclSetInputTensorAddr(executor_, 1, new_y, At(4)));
  EXPECT_EQ(RunAndRead(14), (Ints{5, 5}));
  EXPECT_NE(opzRebindTensor(executor_, new_x, At(0)), ACL_SUCCESS);
}

TEST_F(RebindTest, AListTakesOneIndex) {
  const std::array<const aclTensor*, 2> members = {Unowned(0, 1), Unowned(1, 1)};
  aclTensorList* list = aclCreateTensorList(members.data(), members.size());
  Planned(aclnnCatGetWorkspaceSize(list, 0, Pair(14), &size_, &executor_));
  aclDestroyTensorList(list);
  Succeed(aclSetDynamicTensorAddr(executor_, 0, 1, nullptr, At(9)));
  Succeed(AclSetDynamicInputTensorAddr(executor_, 0, 0, nullptr, At(4)));
  Succeed(aclSetTensorAddr(executor_, 1, nullptr, At(12)));
  EXPECT_EQ(RunAndRead(12, 4), (Ints{4, 9, 14, 15}));
  Succeed(AclSetDynamicTensorAddr(executor_, 0, 1, nullptr, At(2)));
  Succeed(aclSetDynamicInputTensorAddr(executor_, 0, 0, nullptr, At(7)));
  EXPECT_EQ(RunAndRead(12), (Ints{7, 2}));
  EXPECT_NE(AclSetDynamicOutputTensorAddr(executor_, 0, 0, nullptr, At(0)), ACL_SUCCESS);
  EXPECT_NE(aclSetDynamicTensorAddr(executor_, 0, 2, nullptr, At(0)), ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions({"member", "2"}));
  EXPECT_NE(aclSetTensorAddr(executor_, 0, nullptr, At(0)), ACL_SUCCESS);
  EXPECT_NE(aclSetDynamicOutputTensorAddr(executor_, 0, 0, nullptr, At(0)), ACL_SUCCESS);
}

TEST_F(RebindTest, AQueuedLaunchKeepsItsAddresses) {
  PlanSub(Pair(0), Pair(2), Pair(14));
  Succeed(opzExecute(nullptr, 0, executor_, nullptr));
  Succeed(aclSetTensorAddr(executor_, 0, nullptr, At(6)));
  Succeed(aclSetTensorAddr(executor_, 2, nullptr, At(12)));
  EXPECT_EQ(RunAndRead(12, 4), (Ints{4, 4, -2, -2}));
}

TEST_F(RebindTest, ANewOverlapRunsOnlyWithTheWorkspaceThatItNeeds) {
  PlanSub(Pair(4), Pair(0), Pair(14));
  ASSERT_EQ(size_, 0);
  Succeed(aclSetTensorAddr(executor_, 2, nullptr, At(4)));
  EXPECT_EQ(RunAndRead(4), (Ints{4, 4}));  // In place needs none.

  Succeed(aclSetTensorAddr(executor_, 2, nullptr, At(1)));
  EXPECT_NE(opzExecute(nullptr, 0, executor_, nullptr), ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions({"workspaceSize", "0"}));
  EXPECT_EQ(Read(0, 3), (Ints{0, 1, 2}));
  Succeed(opzGetWorkspaceSize(executor_, &size_));
  const DeviceBuffer workspace{Bytes(size_)};
  Succeed(opzExecute(workspace.data(), size_, executor_, nullptr));
  EXPECT_EQ(Read(0, 3), (Ints{0, 4, 3}));

  // An overlap that the next setter undoes, as when buffers trade places, costs nothing.
  Succeed(aclSetTensorAddr(executor_, 1, nullptr, At(8)));
  EXPECT_EQ(RunAndRead(1), (Ints{-4, -5}));
}

TEST_F(RebindTest, ARefusedAddressChangesNothing) {
  PlanSub(Pair(0), Pair(2), Pair(14));
  EXPECT_NE(aclSetTensorAddr(executor_, 3, nullptr, At(0)), ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions({"aclSetTensorAddr", "index", "3"}));
  EXPECT_NE(aclSetTensorAddr(executor_, 0, nullptr, nullptr), ACL_SUCCESS);
  EXPECT_NE(aclSetTensorAddr(executor_, 0, nullptr, static_cast<char*>(At(0)) + 2), ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions({"aligned", "int32"}));
  EXPECT_NE(opzRebindTensor(executor_, Pair(6), At(0)), ACL_SUCCESS);
  EXPECT_NE(aclSetTensorAddr(nullptr, 0, nullptr, At(0)), ACL_SUCCESS);
  EXPECT_EQ(RunAndRead(14), (Ints{-2, -2}));
}

// All these calls have the same shapes, so each may be taken for a repeat of the one before.
TEST_F(RebindTest, ARepeatedCallHasItsOwnAddressesScalarsAndOverlaps) {
  const auto add = [&](int x, int y, int32_t factor, int out) {
    aclScalar* alpha = aclCreateScalar(&factor, ACL_INT32);
    aclOpExecutor* executor = nullptr;
    Succeed(aclnnAddGetWorkspaceSize(Pair(x), Pair(y), alpha, Pair(out), &size_, &executor));
    aclDestroyScalar(alpha);
    const DeviceBuffer workspace{Bytes(size_)};
    Succeed(aclnnAdd(workspace.data(), size_, executor, nullptr));
    return Read(out, 2);
  };
  EXPECT_EQ(add(0, 2, 2, 14), (Ints{4, 7}));
  EXPECT_EQ(add(4, 6, 2, 12), (Ints{16, 19}));
  EXPECT_EQ(add(4, 6, 3, 12), (Ints{22, 26}));
  EXPECT_EQ(add(4, 6, 3, 5), (Ints{22, 26}));
  EXPECT_GT(size_, 0);
  EXPECT_EQ(add(0, 2, 3, 14), (Ints{6, 10}));
  EXPECT_EQ(size_, 0);

  PlanSub(Pair(0), Pair(2), Pair(14));
  Succeed(aclDestroyAclOpExecutor(executor_));
  aclTensor* second = Pair(8);
  PlanSub(Pair(0), second, Pair(14));
  Succeed(opzRebindTensor(executor_, second, At(10)));
  EXPECT_EQ(RunAndRead(14), (Ints{-10, -10}));
}

TEST_F(RebindTest, AUsedUpExecutorIsRefused) {
  aclOpExecutor* once = nullptr;
  Succeed(aclnnMulGetWorkspaceSize(Pair(2), Pair(4), Pair(14), &size_, &once));
  Succeed(aclnnMul(nullptr, 0, once, nullptr));
  EXPECT_NE(aclnnMul(nullptr, 0, once, nullptr), ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions({"aclnnMul", "executor", "launched"}));
  EXPECT_NE(aclDestroyAclOpExecutor(once), ACL_SUCCESS);
  EXPECT_EQ(Read(14, 2), (Ints{8, 15}));
}

}  // namespace
}  // namespace harness
