// Whichever step of a runtime call fails, the call says so and the next one works.
#include "tests/harness/harness.h"
#include "tests/stress/faults.h"

namespace harness {
namespace {

using enum DeviceCall;

TEST(FaultDeathTest, StreamsEventsAndMemory) {
  const auto scenario = [](Fault& fault) {
    aclrtStream first = nullptr;
    aclrtStream second = nullptr;
    aclrtEvent filled = nullptr;
    void* device = nullptr;
    void* pinned = nullptr;
    fault.Retry([&] { return aclrtCreateStream(&first); });
    fault.Retry([&] { return aclrtCreateStream(&second); });
    fault.Retry([&] { return aclrtCreateEvent(&filled); });
    fault.Retry([&] { return aclrtMalloc(&device, 1, ACL_MEM_MALLOC_NORMAL_ONLY); });
    fault.Retry([&] { return aclrtMallocHost(&pinned, 1); });
    fault.Retry([&] { return aclrtMemsetAsync(device, 1, 'x', 1, first); });
    fault.Retry([&] { return aclrtRecordEvent(filled, first); });
    fault.Retry([&] { return aclrtStreamWaitEvent(second, filled); });
    fault.Retry(
        [&] { return aclrtMemcpyAsync(pinned, 1, device, 1, ACL_MEMCPY_DEVICE_TO_HOST, second); });
    fault.Retry([&] { return aclrtSynchronizeStream(second); });
    EXPECT_EQ(*static_cast<char*>(pinned), 'x');
    Succeed(aclrtFreeHost(pinned));
    Succeed(aclrtFree(device));
    Succeed(aclrtDestroyEvent(filled));
    Succeed(aclrtDestroyStream(second));
    Succeed(aclrtDestroyStream(first));
  };
  ExpectSurvives(scenario, {kAllocation, kCreation, kQueueing});
}

// Null if a call failed, since a graph must not replay part of what it was given.
aclmdlRI Capture(Fault& fault, Call& call, const Stream& stream) {
  fault.Retry([&] { return aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL); });
  aclmdlRI graph = nullptr;
  const auto end = [&] { return aclmdlRICaptureEnd(stream.get(), &graph); };
  if (fault.Breaks([&] { return call.Launch(stream); })) {
    EXPECT_EQ(end(), ACL_ERROR_RT_STREAM_CONTEXT);
  } else {
    fault.Breaks(end);
  }
  return graph;
}

TEST(FaultDeathTest, ACapture) {
  const auto scenario = [](Fault& fault) {
    const Stream stream;
    Call call(OP(aclnnReduceSum), {Array(ACL_FLOAT, {70000}, {1, 2}), Dims{0}, false, ACL_FLOAT,
                                   Out(Array(ACL_FLOAT, {}, {105000}))});
    Succeed(call.Plan());
    call.MakeRepeatable();
    EXPECT_TRUE(call.LaunchCount() > 1 || IsFlavor("host"));
    aclmdlRI graph = Capture(fault, call, stream);
    if (graph == nullptr) graph = Capture(fault, call, stream);
    EXPECT_TRUE(call.IsUntouched());
    fault.Retry([&] { return aclmdlRIExecuteAsync(graph, stream.get()); });
    fault.Retry([&] { return aclrtSynchronizeStream(stream.get()); });
    EXPECT_TRUE(call.HasResults());
    Succeed(aclmdlRIDestroy(graph));
  };
  ExpectSurvives(scenario, {kCreation, kLaunch, kQueueing});
}

}  // namespace
}  // namespace harness
