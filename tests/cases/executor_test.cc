// Executors: their lifetime, rebinding, the plan cache, and threads.
#include <future>
#include <latch>
#include <string>
#include <thread>

#include "opzero/opzero.h"
#include "tests/harness/harness.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using ExecutorTest = DeviceTest;

testing::AssertionResult Runs(Call& call, const Stream& stream) {
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  return call.HasResults();
}

Arguments SumOfEqualValues(int value) {
  return {Array(ACL_FLOAT, {100003}, {value}), Dims{0}, false, ACL_FLOAT,
          Out(Array(ACL_FLOAT, {}, {100003 * value}))};
}

TEST_F(ExecutorTest, OpzExecuteIsPhaseTwoOfAnyOperator) {
  Operator sum = OP(aclnnReduceSum);
  sum.launch = opzExecute;
  ExpectRuns(sum, SumOfEqualValues(2));
}

TEST_F(ExecutorTest, ItReportsItsWorkspaceAndItsPlan) {
  const Tensor x = In(Iota(ACL_FLOAT, {3, 3}));
  Call call(OP(aclnnInplaceAdd), {x, x.View({3, 3}, {1, 3}), 1});
  Succeed(call.Plan());
  uint64_t size = UINT64_MAX;
  EXPECT_EQ(opzGetWorkspaceSize(call.executor(), &size), ACL_SUCCESS);
  EXPECT_EQ(size, call.workspace_size());
  const char* text = nullptr;
  ASSERT_EQ(opzDescribePlan(call.executor(), "text", &text), ACL_SUCCESS);
  EXPECT_NE(std::string(text).find("aclnnInplaceAdd"), std::string::npos) << text;
  EXPECT_EQ(opzDescribePlan(call.executor(), "yaml", &text), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"opzDescribePlan", "format", "yaml"}));
}

TEST_F(ExecutorTest, NullsAreRefused) {
  const auto expect_refused = [](aclnnStatus status, Mentions mentions) {
    EXPECT_EQ(status, ACLNN_ERR_PARAM_NULLPTR);
    EXPECT_TRUE(LastErrorMentions(mentions));
  };
  Call call(OP(aclnnReduceSum), SumOfEqualValues(1));
  Succeed(call.Plan());
  uint64_t count = 0;
  const char* text = nullptr;
  expect_refused(aclnnAdd(nullptr, 0, nullptr, nullptr), {"aclnnAdd", "executor", "null"});
  expect_refused(opzExecute(nullptr, 0, nullptr, nullptr), {"opzExecute", "executor", "null"});
  expect_refused(opzGetLaunchCount(nullptr, &count), {"opzGetLaunchCount", "executor", "null"});
  expect_refused(opzGetLaunchCount(call.executor(), nullptr),
                 {"opzGetLaunchCount", "count", "null"});
  expect_refused(opzGetWorkspaceSize(call.executor(), nullptr),
                 {"opzGetWorkspaceSize", "size", "null"});
  expect_refused(opzDescribePlan(call.executor(), nullptr, &text),
                 {"opzDescribePlan", "format", "null"});
  expect_refused(opzDescribePlan(call.executor(), "text", nullptr),
                 {"opzDescribePlan", "description", "null"});
  expect_refused(aclSetAclOpExecutorRepeatable(nullptr), {"aclSetAclOpExecutorRepeatable", "null"});
}

TEST_F(ExecutorTest, ANullWorkspaceIsRefusedWhereOneIsNeeded) {
  if (!Computes()) GTEST_SKIP() << "legacy needs no workspace";
  const Tensor x = In(Iota(ACL_FLOAT, {300, 300}));
  Call call(OP(aclnnInplaceAdd), {x, x.View({300, 300}, {1, 300}), 1});
  Succeed(call.Plan());
  call.MakeRepeatable();
  ASSERT_GT(call.workspace_size(), 0);
  EXPECT_EQ(aclnnInplaceAdd(nullptr, call.workspace_size(), call.executor(), nullptr),
            ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_TRUE(LastErrorMentions({"aclnnInplaceAdd", "workspace", "null"}));
  Succeed(aclrtSynchronizeDevice());
  EXPECT_TRUE(call.IsUntouched());
}

TEST_F(ExecutorTest, PhaseOneWritesNothingAndNeedsNoDescriptorAfterwards) {
  const Array x = Random(ACL_FLOAT, {5, 7});
  Call call(OP(aclnnConstantPadNd),
            {x, Dims{1, 2}, 9, Out(ref::PadLastAxes(x, {1, 2}, "constant", 9))});
  Succeed(call.Plan());
  call.DestroyDescriptors();
  Succeed(aclrtSynchronizeDevice());
  EXPECT_TRUE(call.IsUntouched());
  EXPECT_TRUE(Runs(call, Stream()));
}

TEST_F(ExecutorTest, AUsedUpHandleStaysRefusedAfterOtherCalls) {
  const Array x = Iota(ACL_FLOAT, {3});
  const Stream stream;
  Call first(OP(aclnnMuls), {x, 2, Out(ref::Muls(x, 2))});
  Succeed(first.Plan());
  aclOpExecutor* used_up = first.executor();
  EXPECT_TRUE(Runs(first, stream));
  for (int round = 0; round < 40; ++round) {
    Call other(OP(aclnnMuls), {x, 3, Out(ref::Muls(x, 3))});
    Succeed(other.Plan());
    uint64_t size = 0;
    aclOpExecutor* merged = nullptr;
    for (const aclnnStatus status :
         {aclnnMuls(nullptr, 0, used_up, stream.get()), aclSetAclOpExecutorRepeatable(used_up),
          opzMergeExecutors(&used_up, 1, &size, &merged), aclDestroyAclOpExecutor(used_up)}) {
      EXPECT_EQ(status, ACLNN_ERR_PARAM_INVALID);
    }
    EXPECT_TRUE(LastErrorMentions({"executor", "launched or destroyed"}));
    EXPECT_TRUE(other.IsUntouched());
    EXPECT_TRUE(Runs(other, stream));
  }
}

TEST_F(ExecutorTest, ACallKeepsNothingOfAnEarlierOne) {
  const Array bytes = Iota(ACL_UINT8, {2});
  Call earlier(OP(aclnnRepeat), {In(bytes, kShifted), Dims{2}, Blank(ACL_UINT8, {4})});
  Succeed(earlier.Plan());
  Succeed(earlier.Launch(Stream()));
  Call scatter(OP(aclnnScatter),
               {Array(ACL_FLOAT, {3}), 0, Array(ACL_INT64, {}), Array(ACL_FLOAT, {}, {-5}), 0,
                Out(Vector(ACL_FLOAT, {-5, 0, 0}))});
  Succeed(scatter.Plan());
  EXPECT_TRUE(Runs(scatter, Stream()));
}

TEST_F(ExecutorTest, ExecutorsOfOnePlanKeepTheirOwnArguments) {
  const Array x = Random(ACL_FLOAT, {67});
  const Array longer = Random(ACL_FLOAT, {71});
  Call first(OP(aclnnMuls), {x, 2, Out(ref::Muls(x, 2))});
  Call second(OP(aclnnMuls), {longer, 3, Out(ref::Muls(longer, 3))});
  Succeed(first.Plan());
  Succeed(second.Plan());
  const Stream stream;
  EXPECT_TRUE(Runs(first, stream));
  EXPECT_TRUE(Runs(second, stream));
}

TEST_F(ExecutorTest, RebindingToMisalignedAddresses) {
  const auto arguments = [](int64_t first, Layout x_layout, Layout y_layout, Layout out_layout) {
    const Array x = Iota(ACL_FLOAT16, {67}, first);
    const Array y = Iota(ACL_FLOAT16, {67}, 3 * first);
    return Arguments{In(x, x_layout), In(y, y_layout), 1, Out(ref::Add(x, y), out_layout)};
  };
  Call planned(OP(aclnnAdd), arguments(0, kDense, kDense, kDense));
  Succeed(planned.Plan());
  planned.MakeRepeatable();
  const Stream stream;
  ASSERT_TRUE(Runs(planned, stream));
  const std::vector<Handle>& handles = planned.handles();
  for (const Arguments& moved :
       {arguments(1, kShifted, kDense, kDense), arguments(2, kDense, kShifted, kDense),
        arguments(3, kShifted, kShifted, kShifted)}) {
    const Call target(OP(aclnnAdd), moved);
    Succeed(aclSetInputTensorAddr(planned.executor(), 0, handles[0].tensor, target.base(0)));
    Succeed(aclSetInputTensorAddr(planned.executor(), 1, handles[1].tensor, target.base(1)));
    Succeed(aclSetOutputTensorAddr(planned.executor(), 0, handles[3].tensor, target.base(3)));
    EXPECT_TRUE(Runs(planned, stream)) << "the first buffers were written again";
    EXPECT_TRUE(target.HasResults());
  }
}

TEST_F(ExecutorTest, ManyScalarsCompileNothingAndHoldNoMemory) {
  constexpr int kRounds = 100000;
  const Operator muls = OP(aclnnMuls);
  const Stream stream;
  Call operands(muls, {Vector(ACL_FLOAT, {1}), 0, Out(Vector(ACL_FLOAT, {kRounds}))});
  const auto multiply = [&](int round) {
    const auto value = static_cast<float>(round);
    std::vector<Handle> handles = operands.handles();
    handles[1].scalar = aclCreateScalar(&value, ACL_FLOAT);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    Succeed(muls.plan(handles, &size, &executor));
    aclDestroyScalar(handles[1].scalar);
    Succeed(muls.launch(nullptr, size, executor, stream.get()));
    if (round % 100 == 0) Succeed(aclrtSynchronizeStream(stream.get()));
  };
  for (int round = 1; round <= 1000; ++round) multiply(round);
  const uint64_t compilations = SimulatedCompilations();
  const int64_t heap = LiveHeapBytes();
  for (int round = 1001; round <= kRounds; ++round) multiply(round);
  EXPECT_EQ(SimulatedCompilations(), compilations);
  EXPECT_LT(LiveHeapBytes() - heap, kRounds);
  EXPECT_TRUE(operands.HasResults());
}

TEST_F(ExecutorTest, AGrowingLengthSoonCompilesNothing) {
  if (!IsSimulated()) GTEST_SKIP() << "only the simulator counts compilations";
  const uint64_t compilations = SimulatedCompilations();
  const Stream stream;
  for (int64_t length = 1; length <= 200; ++length) {
    const Array x = RandomWhole(ACL_FLOAT, {4, length}, 1, 9);
    Call call(OP(aclnnReduceSum), {x, Dims{1}, false, ACL_FLOAT, Out(ref::Sum(x, {1}))});
    Succeed(call.Plan());
    ASSERT_TRUE(Runs(call, stream)) << "at length " << length;
  }
  EXPECT_LE(SimulatedCompilations() - compilations, 8);
}

// Runs `work(t)` on eight threads that start together.
void OnEightThreads(const std::function<void(int)>& work) {
  constexpr int kThreads = 8;
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      start.arrive_and_wait();
      try {
        Succeed(aclrtSetDevice(0));
        work(t);
      } catch (const std::exception& failure) {
        ADD_FAILURE() << "thread " << t << ": " << failure.what();
      }
    });
  }
}

// The simulator would need most of a minute for the full number.
int SharingRounds() { return IsSimulated() ? 10 : 200; }

// No other case sums int32 into float32, so the cache is cold.
TEST_F(ExecutorTest, ThreadsShareAPlanButNotItsScratch) {
  OnEightThreads([](int t) {
    Arguments arguments = SumOfEqualValues(t + 1);
    arguments[0] = Array(ACL_INT32, {100003}, {t + 1});
    const Stream stream;
    Call call(OP(aclnnReduceSum), arguments);
    for (int round = 0; round < SharingRounds(); ++round) {
      call.Reset();
      Succeed(call.Plan());
      ASSERT_TRUE(Runs(call, stream));
    }
  });
}

TEST_F(ExecutorTest, OneThreadPlansAndAnotherLaunches) {
  OnEightThreads([](int t) {
    const Stream stream;
    Call call(OP(aclnnReduceSum), SumOfEqualValues(t + 1));
    for (int round = 0; round < SharingRounds(); ++round) {
      call.Reset();
      // The planning thread has ended by the time of the launch.
      std::async(std::launch::async, [&] {
        Succeed(aclrtSetDevice(0));
        Succeed(call.Plan());
      }).get();
      ASSERT_TRUE(Runs(call, stream));
    }
  });
}

}  // namespace
}  // namespace harness
