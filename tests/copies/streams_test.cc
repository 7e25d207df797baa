// When a copy happens: order, capture, threads and the life of its staging.
#include <thread>
#include <utility>

#include "tests/copies/fixture.h"
#include "tests/cuda_sim/control.h"

// Weak, so that the other flavors link without them.
// NOLINTBEGIN(readability-redundant-declaration)
namespace opzero::cuda_sim {
[[gnu::weak]] size_t LiveAllocationCount();
[[gnu::weak]] uint64_t FailNth(Call call, uint64_t n);
}  // namespace opzero::cuda_sim
// NOLINTEND(readability-redundant-declaration)

namespace harness {
namespace {

namespace sim = opzero::cuda_sim;
using ref::Array;

Array Sample() { return ref::Random(ACL_FLOAT, {19, 21}); }
Tensor Halved(const Array& x) { return Out(ref::Cast(x, ACL_FLOAT16), kPaddedRows); }

TEST_F(CopyTest, CopiesFollowOneAnotherOnAStream) {
  for (const Place first : Places()) {
    for (const Place second : Places()) {
      SCOPED_TRACE(testing::Message() << first << " then " << second);
      const Array x = Sample();
      const Placed a(In(x), kPinned);
      const Placed b(Out(x, kPermuted), first);
      const Placed c(Halved(x), second);
      const Placed d(Out(ref::Cast(x, ACL_FLOAT16)), kPinned);
      const Placed zero(In(Array(ACL_FLOAT, {})), kPageable);
      Succeed(opzCopyAsync(b.get(), a.get(), stream()));
      Succeed(opzCopyAsync(c.get(), b.get(), stream()));
      Succeed(opzCopyAsync(d.get(), c.get(), stream()));
      Succeed(opzCopyAsync(b.get(), zero.get(), stream()));
      Synchronize();
      EXPECT_TRUE(d.HasResult());
    }
  }
}

TEST_F(CopyTest, OrdinaryHostMemoryIsFreeAgainOnReturn) {
  const Array x = Sample();
  const Array y = Sample();
  const Placed first(Halved(x), kDevice0);
  const Placed second(Halved(y), kDevice0);
  Placed src(In(x), kPageable);
  Succeed(opzCopyAsync(first.get(), src.get(), stream()));
  src.Write(y.bytes());
  Succeed(opzCopyAsync(second.get(), src.get(), stream()));
  const Placed back(Halved(y), kPageable);
  Succeed(opzCopyAsync(back.get(), second.get(), stream()));
  EXPECT_TRUE(back.HasResult());
  EXPECT_TRUE(first.HasResult());
}

TEST_F(CopyTest, PinnedAndDeviceMemoryNeedNoWait) {
  if (!IsSimulated()) GTEST_SKIP() << "only the simulator holds work back until it is waited for";
  const Array x = Sample();
  const Array row = ref::Random(ACL_FLOAT, {21});
  const Tensor square = In(ref::Random(ACL_FLOAT, {21, 21}));
  const Tensor transposed = square.View({21, 21}, {1, 21});
  for (const Place from : StreamPlaces()) {
    for (const Place to : StreamPlaces()) {
      SCOPED_TRACE(testing::Message() << from << " to " << to);
      const Placed earlier(Out(x), kDevice0);
      const Placed pinned(In(x), kPinned);
      const Placed src(In(x), from);
      const Placed narrow_src(In(row), from);
      const Placed plain(Out(x), to);
      const Placed cast(Halved(x), to);
      const Placed broadcast(Halved(ref::Expand(row, {19, 21})), to);
      Placed in_place(square.Becomes(transposed.values()), to);
      Succeed(opzCopyAsync(earlier.get(), pinned.get(), stream()));
      Succeed(opzCopyAsync(plain.get(), src.get(), stream()));
      Succeed(opzCopyAsync(cast.get(), src.get(), stream()));
      Succeed(opzCopyAsync(broadcast.get(), narrow_src.get(), stream()));
      Succeed(opzCopyAsync(in_place.get(), in_place.View(transposed), stream()));
      EXPECT_TRUE(earlier.IsUntouched());
      Synchronize();
      for (const Placed* dst : {&earlier, &plain, &cast, &broadcast, &std::as_const(in_place)}) {
        EXPECT_TRUE(dst->HasResult());
      }
    }
  }
}

TEST_F(CopyTest, AReplayReadsTheSourceAgain) {
  for (const Place from : {kPinned, kDevice0}) {
    for (const Place to : {kPinned, kDevice0}) {
      SCOPED_TRACE(testing::Message() << from << " to " << to);
      const Tensor x = In(ref::Random(ACL_FLOAT, {21, 21}));
      const Tensor blank = Blank(ACL_FLOAT16, {21, 21}, kPaddedRows);
      Placed src(x, from);
      const Placed dst(blank, to);
      aclmdlRI graph = nullptr;
      Succeed(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
      Succeed(opzCopyAsync(src.get(), src.View(x.View({21, 21}, {1, 21})), stream()));
      Succeed(opzCopyAsync(dst.get(), src.get(), stream()));
      Succeed(aclmdlRICaptureEnd(stream(), &graph));
      Synchronize();
      EXPECT_TRUE(dst.IsUntouched());
      for (int replay = 0; replay < 2; ++replay) {
        const Array y = ref::Random(ACL_FLOAT, {21, 21});
        src.Write(y.bytes());
        Succeed(aclmdlRIExecuteAsync(graph, stream()));
        Synchronize();
        EXPECT_TRUE(dst.Holds(blank.Becomes(ref::Cast(ref::Permute(y, {1, 0}), ACL_FLOAT16))));
      }
      Succeed(aclmdlRIDestroy(graph));
    }
  }
}

TEST_F(CopyTest, ACaptureSurvivesWhatItRefuses) {
  const Array x = Sample();
  const Place far = StreamPlaces().back();
  const Placed src(In(x), kDevice0);
  const Placed pageable(In(x), kPageable);
  const Placed cast(Halved(x), far);
  const Placed plain(Out(x), far);
  const Placed blocking(Halved(x), kPageable);
  aclmdlRI graph = nullptr;
  Succeed(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(opzCopyAsync(pageable.get(), src.get(), stream()), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"dst", "ordinary host memory"}));
  EXPECT_EQ(opzCopyAsync(plain.get(), pageable.get(), stream()), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"src", "ordinary host memory"}));
  if (far == kDevice1) {
    EXPECT_EQ(opzCopyAsync(cast.get(), src.get(), stream()), ACL_ERROR_RT_STREAM_CONTEXT);
    EXPECT_TRUE(LastErrorMentions({"dst", "device 1"}));
  }
  Succeed(opzCopy(blocking.get(), src.get()));
  EXPECT_TRUE(blocking.HasResult());
  Succeed(opzCopyAsync(plain.get(), src.get(), stream()));
  Succeed(aclmdlRICaptureEnd(stream(), &graph));
  Succeed(aclmdlRIExecuteAsync(graph, stream()));
  Synchronize();
  EXPECT_TRUE(plain.HasResult());
  EXPECT_TRUE(cast.IsUntouched());
  Succeed(aclmdlRIDestroy(graph));
}

TEST_F(CopyTest, HalfACopyInvalidatesItsCapture) {
  if (!IsSimulated()) GTEST_SKIP() << "only the simulator fails a compilation";
  // A transfer to the staging buffer, then a kernel that no other test uses.
  const Placed src(In(ref::Random(ACL_UINT8, {3})), kPinned);
  const Placed dst(Blank(ACL_UINT64, {2, 2, 2, 2, 3}, kGapped), kDevice0);
  aclmdlRI graph = nullptr;
  Succeed(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  sim::FailNth(sim::Call::kCompilation, 1);
  EXPECT_NE(opzCopyAsync(dst.get(), src.get(), stream()), ACL_SUCCESS);
  sim::FailNth(sim::Call::kCompilation, 0);
  EXPECT_EQ(aclmdlRICaptureEnd(stream(), &graph), ACL_ERROR_RT_STREAM_CONTEXT);
  EXPECT_TRUE(dst.IsUntouched());
}

TEST_F(CopyTest, ThreadsShareTheDefaultStream) {
  const auto round_trips = [](const Array& x) {
    const Placed src(In(x), kPageable);
    const Placed middle(Halved(x), StreamPlaces().back());
    for (int round = 0; round < 30; ++round) {
      const Placed back(Halved(x), kPageable);
      Succeed(opzCopy(middle.get(), src.get()));
      Succeed(opzCopy(back.get(), middle.get()));
      ASSERT_TRUE(back.HasResult());
    }
  };
  const std::jthread first(round_trips, Sample());
  const std::jthread second(round_trips, Sample());
}

TEST_F(CopyTest, StagingIsMadeOnceAndGoesWithItsStream) {
  if (!IsSimulated()) GTEST_SKIP() << "only the simulator counts and fails allocations";
  const Array x = Sample();
  const Placed src(In(x), kPageable);
  const Placed middle(Out(x, kPermuted), kDevice0);
  const Placed dst(Halved(x), kDevice1);
  const auto copy = [&](const Stream& own) {
    Succeed(opzCopyAsync(middle.get(), src.get(), own.get()));
    Succeed(opzCopyAsync(dst.get(), middle.get(), own.get()));
  };
  // The first use of a device sets up what all its streams share.
  copy(Stream());
  const size_t before = sim::LiveAllocationCount();
  {
    const Stream own;
    const Placed untouched(Halved(x), kDevice0);
    sim::FailNth(sim::Call::kAllocation, 1);
    EXPECT_EQ(opzCopyAsync(untouched.get(), src.get(), own.get()), ACL_ERROR_RT_MEMORY_ALLOCATION);
    copy(own);
    const size_t staged = sim::LiveAllocationCount();
    copy(own);
    EXPECT_EQ(sim::LiveAllocationCount(), staged);
    Succeed(aclrtSynchronizeStream(own.get()));
    EXPECT_TRUE(untouched.IsUntouched());
  }
  EXPECT_EQ(sim::LiveAllocationCount(), before);
  EXPECT_TRUE(dst.HasResult());
}

}  // namespace
}  // namespace harness
