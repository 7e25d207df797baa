// Plants each kind of fault that the harness is meant to catch.
#include "tests/harness/harness.h"

#include <gtest/gtest-spi.h>

#include "opzero/opzero.h"

namespace harness {
namespace {

using HarnessTest = DeviceTest;

// Takes (dst, src) as aclnnInplaceCopy does, but writes to `view` of dst's memory.
Operator CopyInto(const Tensor& view, void* base) {
  const Operator copy = OP(aclnnInplaceCopy);
  const auto plan = [=](std::span<const Handle> handles, uint64_t* size, aclOpExecutor** executor) {
    const std::array<Handle, 2> changed = {Handle{.tensor = view.CreateDescriptor(base)},
                                           handles[1]};
    const aclnnStatus status = copy.plan(changed, size, executor);
    aclDestroyTensor(changed[0].tensor);
    return status;
  };
  return {"CopyInto", plan, opzExecute};
}

// Why the harness objects to `victim` after a copy of 7 to `offset` of its storage.
std::string Objection(const Tensor& victim, int64_t offset) {
  const Call watched(OP(aclnnInplaceCopy), {victim});
  void* element = static_cast<float*>(watched.base(0)) + offset;
  Call stray(CopyInto(Blank(ACL_FLOAT, {1}), element), {nullptr, Vector(ACL_FLOAT, {7})});
  const Stream stream;
  Succeed(stray.Plan());
  Succeed(stray.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  return watched.HasResults().message();
}

TEST_F(HarnessTest, CatchesAWriteToAnInputAGapOrAGuard) {
  const Tensor input = In(Iota(ACL_FLOAT, {3}), kGapped);
  EXPECT_EQ(Objection(input, 2), "argument 0: byte 10 of its storage must not change, but did");
  EXPECT_EQ(Objection(input.Becomes(input.values()), 1),
            "argument 0: byte 4 of its storage must not change, but did");
  EXPECT_EQ(Objection(input, 5), "argument 0: its storage was overrun");
  EXPECT_EQ(Objection(input, -1), "argument 0: its storage was overrun");
}

TEST_F(HarnessTest, CatchesAWrongElement) {
  const auto copy = [](const Value& wanted, const Value& actual) {
    ExpectRuns(OP(aclnnInplaceCopy),
               {Out(Vector(ACL_FLOAT, {1, wanted})), Vector(ACL_FLOAT, {1, actual})});
  };
  EXPECT_NONFATAL_FAILURE(copy(1, 1 + 0x1p-23), "element 1 is 1.00000012");
  EXPECT_NONFATAL_FAILURE(copy(0, -0.0), "element 1 is -0");
  EXPECT_NONFATAL_FAILURE(copy(kNan, kInf), "element 1 is inf");
}

TEST_F(HarnessTest, ASumsToleranceIsAFewEpsilons) {
  const Array sum = ref::Sum(Array(ACL_FLOAT, {1000}, {0.25}), {});
  const auto copy = [&](double actual) {
    ExpectRuns(OP(aclnnInplaceCopy), {Out(sum), Array(ACL_FLOAT, {}, {actual})});
  };
  copy(250.0001);
  EXPECT_NONFATAL_FAILURE(copy(250.001), "within");
  EXPECT_NONFATAL_FAILURE(copy(kNan), "within");
}

TEST_F(HarnessTest, CatchesAWrongCostRefusalOrFault) {
  const Operator copy = OP(aclnnInplaceCopy);
  const Array x = Iota(ACL_FLOAT, {3});
  const Arguments valid = {Out(x), x};
  const Arguments invalid = {Blank(ACL_FLOAT, {4}), x};
  EXPECT_NONFATAL_FAILURE(ExpectRuns(copy, valid, kNoLaunch), "has 1 launches");
  EXPECT_NONFATAL_FAILURE(ExpectRuns(copy, invalid), "status 100000");
  EXPECT_NONFATAL_FAILURE(ExpectRefused(copy, valid, {}), "accepted");
  EXPECT_NONFATAL_FAILURE(ExpectRefused(copy, invalid, {"sr"}), "lacks \"sr\"");
  EXPECT_NONFATAL_FAILURE(ExpectFault(copy, valid, {}), "no fault was reported");
}

TEST_F(HarnessTest, GuardPagesStopAStrayRead) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const DeviceBuffer before(Bytes(3), Placement::kBeforeGuardPage);
  const DeviceBuffer after(Bytes(3), Placement::kAfterGuardPage);
  const auto read = [](const DeviceBuffer& buffer, int offset) -> char {
    return static_cast<const volatile char*>(buffer.data())[offset];
  };
  EXPECT_EQ(read(before, 2), 0);
  EXPECT_DEATH(read(before, 3), "");
  EXPECT_EQ(read(after, 0), 0);
  EXPECT_DEATH(read(after, -1), "");
}

}  // namespace
}  // namespace harness
