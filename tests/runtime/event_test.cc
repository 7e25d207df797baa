#include <atomic>

#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

using EventTest = DeviceTest;

bool IsComplete(aclrtEvent event) {
  aclrtEventStatus status = ACL_EVENT_STATUS_RESERVED;
  EXPECT_OK(aclrtQueryEvent(event, &status));
  return status == ACL_EVENT_STATUS_COMPLETE;
}

TEST_F(EventTest, OneThatWasNeverRecordedIsComplete) {
  aclrtEvent event = NewEvent();
  EXPECT_TRUE(IsComplete(event));
  aclrtEventRecordedStatus status = ACL_EVENT_RECORDED_STATUS_NOT_READY;
  EXPECT_OK(aclrtQueryEventStatus(event, &status));
  EXPECT_EQ(status, ACL_EVENT_RECORDED_STATUS_COMPLETE);
  EXPECT_OK(aclrtSynchronizeEvent(event));
  EXPECT_OK(aclrtStreamWaitEvent(stream(), event));
}

TEST_F(EventTest, CompletesWithTheWorkBeforeIt) {
  aclrtEvent start = NewEvent();
  aclrtEvent end = NewEvent();
  std::atomic<bool> release = !IsCuda();
  bool ran = false;
  EXPECT_OK(aclrtRecordEvent(start, stream()));
  EXPECT_OK(aclrtSynchronizeEvent(start));
  EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) {
    release.wait(false);
    ran = true;
  }));
  EXPECT_OK(aclrtRecordEvent(end, stream()));
  EXPECT_EQ(IsComplete(end), !IsCuda());
  EXPECT_OK(aclrtRecordEvent(end, stream()));
  float milliseconds = 0;
  EXPECT_EQ(aclrtEventElapsedTime(&milliseconds, start, end),
            IsCuda() ? ACL_ERROR_RT_EVENT_NOT_COMPLETE : ACL_SUCCESS);

  release = true;
  release.notify_all();
  EXPECT_OK(aclrtSynchronizeEvent(end));
  EXPECT_TRUE(ran);
  EXPECT_TRUE(IsComplete(end));
}

TEST_F(EventTest, HoldsBackSeveralStreamsEvenOnceResetAndDestroyed) {
  uint8_t* memory = DeviceMemory(Bytes(16));
  uint8_t* pinned = PinnedMemory(Bytes(16));
  const std::vector waiters = {NewStream(), NewStream()};
  aclrtEvent filled = nullptr;
  ASSERT_OK(aclrtCreateEventExWithFlag(&filled, ACL_EVENT_SYNC));
  LaunchDelay(stream());
  EXPECT_OK(aclrtMemsetAsync(memory, 16, 9, 16, stream()));
  EXPECT_OK(aclrtRecordEvent(filled, stream()));
  for (size_t i = 0; i < 2; ++i) {
    EXPECT_OK(aclrtStreamWaitEvent(waiters[i], filled));
    EXPECT_OK(opzMemcpyAsync(pinned + (8 * i), memory, 8, waiters[i]));
  }
  EXPECT_OK(aclrtResetEvent(filled, stream()));
  EXPECT_OK(aclrtDestroyEvent(filled));
  for (aclrtStream waiter : waiters) EXPECT_OK(aclrtSynchronizeStream(waiter));
  EXPECT_EQ(Bytes(pinned, pinned + 16), Bytes(16, 9));
  EXPECT_FAILS(aclrtSynchronizeEvent(filled), ACL_ERROR_RT_INVALID_HANDLE, "event");
  EXPECT_FAILS(aclrtDestroyEvent(filled), ACL_ERROR_RT_INVALID_HANDLE, "event");
}

TEST_F(EventTest, MeasuresTheTimeBetweenTwo) {
  aclrtEvent first = NewEvent();
  aclrtEvent second = NewEvent();
  float milliseconds = 0;
  EXPECT_OK(aclrtRecordEvent(first, stream()));
  EXPECT_FAILS(aclrtEventElapsedTime(&milliseconds, first, second),
               ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "end has not been recorded");
  LaunchDelay(stream());
  EXPECT_OK(aclrtRecordEvent(second, stream()));
  EXPECT_OK(aclrtSynchronizeEvent(second));
  EXPECT_OK(aclrtEventElapsedTime(&milliseconds, first, second));
  EXPECT_GE(milliseconds, 9.9F);
  EXPECT_FAILS(aclrtEventElapsedTime(&milliseconds, second, first),
               ACL_ERROR_RT_EVENT_TIMESTAMP_REVERSAL, "before start");
  EXPECT_OK(aclrtResetEvent(first, stream()));
  EXPECT_FAILS(aclrtEventElapsedTime(&milliseconds, first, second),
               ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "start has not been recorded");
}

TEST_F(EventTest, KeepsTimeOnlyWhenAsked) {
  aclrtEvent event = nullptr;
  EXPECT_FAILS(aclrtCreateEventWithFlag(&event, 0x4), ACL_ERROR_INVALID_PARAM, "flags is 0x4");
  for (const uint32_t flags : {ACL_EVENT_SYNC, ACL_EVENT_TIME_LINE}) {
    ASSERT_OK(aclrtCreateEventWithFlag(&event, flags));
    EXPECT_OK(aclrtRecordEvent(event, nullptr));
    EXPECT_OK(aclrtSynchronizeEvent(event));
    float milliseconds = 0;
    EXPECT_EQ(aclrtEventElapsedTime(&milliseconds, event, event),
              flags == ACL_EVENT_TIME_LINE ? ACL_SUCCESS : ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID);
    EXPECT_OK(aclrtDestroyEvent(event));
  }
}

}  // namespace
}  // namespace opzero::runtime_test
