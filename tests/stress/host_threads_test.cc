// The host flavor's threads, where they do not get to run and where the process forks.
#include <atomic>
#include <future>
#include <thread>

#include "backends/host/testing/held_threads.h"
#include "tests/harness/harness.h"
#include "tests/stress/children.h"

namespace harness {
namespace {

using HostThreadsTest = DeviceTest;
using opzero::host::HeldThreads;

void RunOnce(Call& call) {
  const Stream stream;
  Succeed(call.Plan());
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
}

void ExpectResults(const Operator& op, const Arguments& arguments) {
  Call call(op, arguments);
  RunOnce(call);
  EXPECT_TRUE(call.HasResults());
}

Arguments ConvolutionOf(const Array& x, const Array& w, const Tensor& out) {
  const Dims ones = {1, 1};
  const Dims zeros = {0, 0};
  return {x, w, nullptr, ones, zeros, ones, false, zeros, 1, out, 0};
}

void ExpectConvolves(int64_t width) {
  ExpectResults(OP(aclnnConvolution), ConvolutionOf(Array(ACL_FLOAT, {1, 4, 3, width + 2}, {1}),
                                                    Array(ACL_FLOAT, {4, 4, 3, 3}, {2}),
                                                    Out(Array(ACL_FLOAT, {1, 4, 1, width}, {72}))));
}

TEST_F(HostThreadsTest, AChildConvolvesWhileAnotherThreadPlansAndRuns) {
  std::atomic<int64_t> width = 1;
  const std::jthread busy([&](const std::stop_token& stop) {
    Succeed(aclrtSetDevice(0));
    for (; !stop.stop_requested(); ++width) ExpectConvolves(width);
  });
  // The child asks for the very kernel that was being made.
  for (int round = 0; round < 40; ++round) {
    ASSERT_TRUE(PassesInChildren([&] { ExpectConvolves(width); }, 1, /*seconds=*/20));
  }
}

void ExpectSameBitsWithoutHelpers(const Operator& op, const Arguments& arguments) {
  Call call(op, arguments);
  RunOnce(call);
  const Bytes with_helpers = call.Snapshot();
  call.Reset();
  ASSERT_FALSE(call.Snapshot() == with_helpers);
  // A new thread has to start helpers of its own.
  const auto run_alone = [&] {
    Succeed(aclrtSetDevice(0));
    const HeldThreads held;
    RunOnce(call);
    return held.count();
  };
  const int held = std::async(std::launch::async, run_alone).get();
  EXPECT_TRUE(call.Snapshot() == with_helpers) << op.name;
  if (held == 0) GTEST_SKIP() << op.name << " asked for no helper";
}

TEST_F(HostThreadsTest, CallsFinishWithTheSameBitsWhenNoHelperGetsToRun) {
  const Array line = Random(ACL_FLOAT, {300001});
  const Tensor same = Blank(ACL_FLOAT, {300001});
  const Array square = Random(ACL_FLOAT, {300, 300});
  const Array rows = Random(ACL_FLOAT, {1000, 300});
  ExpectSameBitsWithoutHelpers(OP(aclnnReduceSum),
                               {line, Dims{0}, false, ACL_FLOAT, Blank(ACL_FLOAT, {})});
  ExpectSameBitsWithoutHelpers(OP(aclnnSoftmax), {line, 0, same});
  ExpectSameBitsWithoutHelpers(OP(aclnnCumsum), {line, 0, ACL_FLOAT, same});
  ExpectSameBitsWithoutHelpers(OP(aclnnArgsort), {line, 0, false, Blank(ACL_INT64, {300001})});
  ExpectSameBitsWithoutHelpers(
      OP(aclnnIndexAdd),
      {square, 0, RandomWhole(ACL_INT64, {1000}, 0, 299), rows, 1, Blank(ACL_FLOAT, {300, 300})});
  ExpectSameBitsWithoutHelpers(OP(aclnnMatmul), {rows, square, Blank(ACL_FLOAT, {1000, 300}), 0});
  ExpectSameBitsWithoutHelpers(
      OP(aclnnGroupedMatmulV4),
      {TensorList{In(rows)}, TensorList{In(square).Expanded({3, 300, 300})}, nullptr, nullptr,
       nullptr, nullptr, nullptr, nullptr, Vector(ACL_INT64, {5, 400, 990}), nullptr, nullptr,
       nullptr, 2, 0, 0, 0, TensorList{Blank(ACL_FLOAT, {1000, 300})}, nullptr, nullptr});
  ExpectSameBitsWithoutHelpers(
      OP(aclnnConvolution),
      ConvolutionOf(Random(ACL_FLOAT, {4, 32, 16, 16}), Random(ACL_FLOAT, {32, 32, 3, 3}),
                    Blank(ACL_FLOAT, {4, 32, 14, 14})));
}

}  // namespace
}  // namespace harness
