#include <thread>
#include <utility>

#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

class FaultTest : public DeviceTest {
 protected:
  // `wait` must report a fault on `queue` once, and leave the stream usable.
  void ExpectReportedOnce(aclrtStream queue, const std::function<aclError()>& wait) {
    LaunchDelay(queue);
    EXPECT_OK(LaunchFault(queue, "index out of range"));
    EXPECT_FAILS(wait(), ACL_ERROR_RT_AICORE_EXCEPTION, "index out of range");
    bool ran = false;
    EXPECT_OK(Launch(queue, [&](uint32_t* /*fault*/) { ran = true; }));
    EXPECT_OK(wait());
    EXPECT_TRUE(ran);
  }
};

TEST_F(FaultTest, EveryKindOfSynchronisationReportsIt) {
  aclrtEvent event = NewEvent();
  uint8_t* memory = DeviceMemory(Bytes(8));
  ExpectReportedOnce(stream(), [&] { return aclrtSynchronizeStream(stream()); });
  ExpectReportedOnce(stream(), [&] { return aclrtSynchronizeStreamWithTimeout(stream(), 60'000); });
  ExpectReportedOnce(stream(), aclrtSynchronizeDevice);
  ExpectReportedOnce(stream(), [&] {
    EXPECT_OK(aclrtRecordEvent(event, stream()));
    return aclrtSynchronizeEvent(event);
  });
  ExpectReportedOnce(nullptr, [&] { return opzMemcpy(Bytes(8).data(), memory, 8); });
  ExpectReportedOnce(nullptr, [&] { return aclrtMemset(memory, 8, 0, 8); });
}

TEST_F(FaultTest, StaysWithItsStream) {
  void* memory = nullptr;
  ASSERT_OK(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_FIRST));
  EXPECT_OK(LaunchFault(stream(), "mine"));
  EXPECT_OK(aclrtFree(memory));
  EXPECT_OK(aclrtSynchronizeStream(NewStream()));
  EXPECT_OK(aclrtSynchronizeStream(nullptr));
  EXPECT_FAILS(aclrtSynchronizeStream(stream()), ACL_ERROR_RT_AICORE_EXCEPTION, "mine");
}

TEST_F(FaultTest, DoesNotPassFromADestroyedStreamToTheNext) {
  aclrtStream queue = nullptr;
  ASSERT_OK(aclrtCreateStream(&queue));
  EXPECT_OK(LaunchFault(queue, "left behind"));
  EXPECT_OK(aclrtDestroyStream(queue));
  EXPECT_OK(aclrtSynchronizeStream(NewStream()));
}

TEST_F(FaultTest, InSyncModeTheLaunchReportsIt) {
  EXPECT_FALSE(opzGetSyncMode());
  EXPECT_OK(opzSetSyncMode(true));
  EXPECT_TRUE(opzGetSyncMode());
  std::jthread([] { EXPECT_FALSE(opzGetSyncMode()); }).join();
  EXPECT_FAILS(LaunchFault(stream(), "at once"), ACL_ERROR_RT_AICORE_EXCEPTION, "Launch: at once");
  aclmdlRI graph = Capture([&] { EXPECT_OK(LaunchFault(stream(), "replayed")); });
  EXPECT_FAILS(aclmdlRIExecuteAsync(graph, stream()), ACL_ERROR_RT_AICORE_EXCEPTION, "replayed");
  EXPECT_OK(aclrtSynchronizeStream(stream()));
}

TEST_F(FaultTest, AReplayReportsItOnTheStreamThatReplayed) {
  aclmdlRI graph = Capture([&] { EXPECT_OK(LaunchFault(stream(), "replayed")); });
  EXPECT_OK(aclrtSynchronizeDevice());
  aclrtStream other = NewStream();
  for (const auto& [used, idle] : {std::pair(stream(), other), std::pair(other, stream())}) {
    EXPECT_OK(aclmdlRIExecuteAsync(graph, used));
    EXPECT_OK(aclrtSynchronizeStream(idle));
    EXPECT_FAILS(aclrtSynchronizeStream(used), ACL_ERROR_RT_AICORE_EXCEPTION, "replayed");
    EXPECT_OK(aclrtSynchronizeStream(used));
  }
  EXPECT_OK(aclmdlRIExecuteAsync(graph, other));
  EXPECT_FAILS(aclrtSynchronizeDevice(), ACL_ERROR_RT_AICORE_EXCEPTION, "replayed");
}

TEST_F(FaultTest, OutlivesTheGraphAndTheCapturedStream) {
  aclmdlRI harmless = Capture([] {});
  aclrtStream captured = nullptr;
  aclmdlRI graph = nullptr;
  ASSERT_OK(aclrtCreateStream(&captured));
  ASSERT_OK(aclmdlRICaptureBegin(captured, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL));
  EXPECT_OK(LaunchFault(captured, "orphan"));
  ASSERT_OK(aclmdlRICaptureEnd(captured, &graph));
  EXPECT_OK(aclrtDestroyStream(captured));
  EXPECT_OK(aclmdlRIExecuteAsync(graph, stream()));
  EXPECT_OK(aclmdlRIDestroy(graph));
  EXPECT_OK(aclmdlRIExecuteAsync(harmless, stream()));
  EXPECT_FAILS(aclrtSynchronizeStream(stream()), ACL_ERROR_RT_AICORE_EXCEPTION, "orphan");
}

}  // namespace
}  // namespace opzero::runtime_test
