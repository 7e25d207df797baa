#include <algorithm>
#include <memory>
#include <new>
#include <thread>

#include "runtime/submit.h"
#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

class CaptureTest : public DeviceTest {
 protected:
  void Replay(aclmdlRI graph) {
    EXPECT_OK(aclmdlRIExecuteAsync(graph, stream()));
    EXPECT_OK(aclrtSynchronizeStream(stream()));
  }

  static aclmdlRICaptureStatus StatusOf(aclrtStream queue) {
    aclmdlRICaptureStatus status = ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED;
    EXPECT_OK(aclmdlRICaptureGetInfo(queue, &status, nullptr));
    return status;
  }
};

constexpr aclError kWrongState = ACL_ERROR_RT_STREAM_CONTEXT;

TEST_F(CaptureTest, RecordsWithoutRunningAndReplaysInOrder) {
  uint8_t* input = PinnedMemory(Pattern(8));
  uint8_t* output = DeviceMemory(Bytes(8));
  int runs = 0;
  aclmdlRI announced = nullptr;
  aclmdlRI graph = Capture([&] {
    aclmdlRICaptureStatus status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
    EXPECT_OK(aclmdlRICaptureGetInfo(stream(), &status, &announced));
    EXPECT_EQ(status, ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) { ++runs; }));
    EXPECT_OK(aclrtMemcpyAsync(output, 8, input, 8, ACL_MEMCPY_HOST_TO_DEVICE, stream()));
    EXPECT_OK(aclrtMemsetAsync(output, 8, 0, 2, stream()));
  });
  EXPECT_EQ(graph, announced);
  EXPECT_EQ(StatusOf(stream()), ACL_MODEL_RI_CAPTURE_STATUS_NONE);
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(Read(output, 8), Bytes(8));

  for (const uint8_t value : {1, 2, 3}) {
    std::fill_n(input, 8, value);
    Replay(graph);
    EXPECT_EQ(runs, value);
    EXPECT_THAT(Read(output, 4), testing::ElementsAre(0, 0, value, value));
  }
}

TEST_F(CaptureTest, TwoThreadsMayReplayOneGraph) {
  aclmdlRI graph = Capture([] {});
  const auto replay = [graph](aclrtStream queue) {
    for (int i = 0; i < 2000; ++i) ASSERT_OK(aclmdlRIExecuteAsync(graph, queue));
    EXPECT_OK(aclrtSynchronizeStream(queue));
  };
  const std::jthread other(replay, NewStream());
  replay(stream());
}

TEST_F(CaptureTest, KeepsWhatAPageableSourceHeld) {
  uint8_t* output = DeviceMemory(Bytes(6));
  Bytes source = {1, 2, 3, 4, 5, 6};
  aclmdlRI graph = Capture([&] {
    EXPECT_OK(
        aclrtMemcpy2dAsync(output, 3, source.data(), 4, 2, 2, ACL_MEMCPY_HOST_TO_DEVICE, stream()));
    std::ranges::fill(source, 0);
  });
  Replay(graph);
  EXPECT_THAT(Read(output, 6), testing::ElementsAre(1, 2, 0, 5, 6, 0));
}

// ggml's pools and caches do all this inside a capture in the global mode.
TEST_F(CaptureTest, MemoryMayBeAllocatedFilledAndFreedMeanwhile) {
  constexpr size_t kSize = 2 << 20;
  uint8_t* output = DeviceMemory(Bytes(kSize));
  aclmdlRI graph = Capture([&] {
    void* temporary = nullptr;
    ASSERT_OK(aclrtMalloc(&temporary, kSize, ACL_MEM_MALLOC_HUGE_FIRST));
    Write(temporary, Pattern(kSize));
    EXPECT_OK(opzMemcpyAsync(output, temporary, kSize, stream()));
    EXPECT_OK(aclrtFree(temporary));
    EXPECT_FAILS(aclrtFree(temporary), ACL_ERROR_RT_MEMORY_FREE, "already freed");
    std::jthread([&] { DeviceMemory(Bytes(kSize)); }).join();
  });
  DeviceMemory(Bytes(kSize));
  Replay(graph);
  EXPECT_TRUE(Read(output, kSize) == Pattern(kSize));
}

TEST_F(CaptureTest, MemoryFreedMeanwhileGoesWithTheGraph) {
  if (!IsFlavor("cuda_sim")) GTEST_SKIP() << "other processes change the free memory";
  const auto free_memory = [] {
    size_t free = 0;
    size_t total = 0;
    EXPECT_OK(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
    return free;
  };
  const size_t before = free_memory();
  void* memory = nullptr;
  aclmdlRI graph = nullptr;
  ASSERT_OK(aclrtMalloc(&memory, 1000, ACL_MEM_MALLOC_HUGE_FIRST));
  ASSERT_OK(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  EXPECT_OK(aclrtFree(memory));
  ASSERT_OK(aclmdlRICaptureEnd(stream(), &graph));
  EXPECT_LT(free_memory(), before);
  EXPECT_OK(aclmdlRIDestroy(graph));
  EXPECT_EQ(free_memory(), before);
}

TEST_F(CaptureTest, WaitingForTheDeviceStepsAroundIt) {
  aclrtStream other = NewStream();
  int earlier = 0;
  int beside = 0;
  int recorded = 0;
  LaunchDelay(stream());
  EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) { ++earlier; }));
  aclmdlRI graph = Capture([&] {
    EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) { ++recorded; }));
    EXPECT_OK(Launch(other, [&](uint32_t* /*fault*/) { ++beside; }));
    EXPECT_OK(aclrtSynchronizeDevice());
    EXPECT_THAT((std::vector{earlier, beside, recorded}), testing::ElementsAre(1, 1, 0));
  });
  Replay(graph);
  EXPECT_EQ(recorded, 1);
}

TEST_F(CaptureTest, DestroyingWaitsForReplaysThenDropsTheWork) {
  auto token = std::make_shared<int>();
  int runs = 0;
  aclmdlRI graph = nullptr;
  ASSERT_OK(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
  LaunchDelay(stream());
  EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) { ++runs; }, token));
  ASSERT_OK(aclmdlRICaptureEnd(stream(), &graph));
  EXPECT_EQ(token.use_count(), 2);
  EXPECT_OK(aclmdlRIExecuteAsync(graph, stream()));
  EXPECT_OK(aclmdlRIExecuteAsync(graph, nullptr));
  EXPECT_OK(aclmdlRIDestroy(graph));
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(token.use_count(), 1);
  EXPECT_FAILS(aclmdlRIExecuteAsync(graph, stream()), ACL_ERROR_RT_INVALID_HANDLE, "graph");
  EXPECT_FAILS(aclmdlRIDestroy(graph), ACL_ERROR_RT_INVALID_HANDLE, "graph");
}

TEST_F(CaptureTest, AGraphDestroyedMeanwhileGoesWhenTheCaptureEnds) {
  auto token = std::make_shared<int>();
  aclmdlRI old = nullptr;
  ASSERT_OK(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
  EXPECT_OK(Launch(stream(), [](uint32_t* /*fault*/) {}, token));
  ASSERT_OK(aclmdlRICaptureEnd(stream(), &old));
  Capture([&] { EXPECT_OK(aclmdlRIDestroy(old)); });
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(CaptureTest, OtherStreamsJoinByEvents) {
  aclrtStream side = NewStream();
  aclrtEvent fork = NewEvent();
  aclrtEvent join = NewEvent();
  std::vector<int> order;
  const auto note = [&](aclrtStream queue, int step) {
    EXPECT_OK(Launch(queue, [&order, step](uint32_t* /*fault*/) { order.push_back(step); }));
  };
  aclmdlRI graph = Capture([&] {
    note(stream(), 1);
    EXPECT_OK(aclrtRecordEvent(fork, stream()));
    EXPECT_OK(aclrtStreamWaitEvent(side, fork));
    EXPECT_EQ(StatusOf(side), ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE);
    note(side, 2);
    EXPECT_OK(aclrtRecordEvent(join, side));
    EXPECT_OK(aclrtStreamWaitEvent(stream(), join));
    note(stream(), 3);
    aclmdlRI none = nullptr;
    EXPECT_FAILS(aclmdlRICaptureEnd(side, &none), kWrongState, "no capture was begun");
  });

  // The side stream and the events are ordinary again.
  EXPECT_OK(aclrtStreamWaitEvent(side, fork));
  EXPECT_OK(aclrtSynchronizeEvent(join));
  note(side, 0);
  EXPECT_OK(aclrtSynchronizeStream(side));
  Replay(graph);
  EXPECT_THAT(order, testing::ElementsAre(0, 1, 2, 3));
}

TEST_F(CaptureTest, MayWaitForAnEventFromOutside) {
  aclrtStream other = NewStream();
  aclrtEvent filled = NewEvent();
  uint8_t* memory = DeviceMemory(Bytes(16));
  LaunchDelay(other);
  EXPECT_OK(aclrtMemsetAsync(memory, 8, 7, 8, other));
  EXPECT_OK(aclrtRecordEvent(filled, other));
  Replay(Capture([&] {
    EXPECT_OK(aclrtStreamWaitEvent(stream(), filled));
    EXPECT_OK(opzMemcpyAsync(memory + 8, memory, 8, stream()));
  }));
  EXPECT_EQ(Read(memory + 8, 8), Bytes(8, 7));
}

TEST_F(CaptureTest, RefusedCallsLeaveItIntact) {
  aclmdlRI earlier = Capture([] {});
  aclrtEvent event = NewEvent();
  uint8_t* memory = DeviceMemory(Bytes(8));
  aclmdlRI graph = Capture([&] {
    aclrtStreamStatus status{};
    EXPECT_FAILS(aclrtSynchronizeStream(stream()), kWrongState, "capture");
    EXPECT_FAILS(aclrtSynchronizeStreamWithTimeout(stream(), 0), kWrongState, "capture");
    EXPECT_FAILS(aclrtStreamQuery(stream(), &status), kWrongState, "capture");
    EXPECT_FAILS(aclrtDestroyStream(stream()), kWrongState, "capture");
    EXPECT_FAILS(aclmdlRIExecuteAsync(earlier, stream()), kWrongState, "capture");
    EXPECT_FAILS(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL), kWrongState,
                 "capture");

    aclmdlRICaptureStatus capture_status{};
    aclmdlRI open = nullptr;
    EXPECT_OK(aclmdlRICaptureGetInfo(stream(), &capture_status, &open));
    EXPECT_FAILS(aclmdlRIExecuteAsync(open, nullptr), kWrongState, "has not ended");
    EXPECT_FAILS(aclmdlRIDestroy(open), kWrongState, "has not ended");

    EXPECT_OK(aclrtRecordEvent(event, stream()));
    EXPECT_FAILS(aclrtSynchronizeEvent(event), kWrongState, "has not ended");
    EXPECT_FAILS(aclrtStreamWaitEvent(nullptr, event), ACL_ERROR_INVALID_PARAM, "default stream");

    Bytes pageable(8);
    EXPECT_FAILS(opzMemcpyAsync(pageable.data(), memory, 8, stream()), ACL_ERROR_INVALID_PARAM,
                 "aclrtMallocHost");
    EXPECT_FAILS(aclrtMemsetAsync(pageable.data(), 8, 1, 8, stream()), ACL_ERROR_INVALID_PARAM,
                 "aclrtMallocHost");
    EXPECT_OK(aclrtMemsetAsync(memory, 8, 1, 8, stream()));
  });
  Replay(graph);
  EXPECT_EQ(Read(memory, 8), Bytes(8, 1));

  EXPECT_FAILS(aclmdlRICaptureEnd(stream(), &graph), kWrongState, "no capture was begun");
  EXPECT_FAILS(aclmdlRICaptureBegin(nullptr, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL),
               ACL_ERROR_INVALID_PARAM, "default stream");
}

class UnkeepableWork final : public Work {
 public:
  void Run(void* /*native_stream*/, uint32_t* /*fault*/) const override { ADD_FAILURE(); }
  std::unique_ptr<const Work> Keep() const override { throw std::bad_alloc(); }
};

TEST_F(CaptureTest, AFailedLaunchInvalidatesItButNotTheStream) {
  ASSERT_OK(aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  EXPECT_THROW(Submit(stream(), UnkeepableWork()), std::bad_alloc);
  EXPECT_EQ(StatusOf(stream()), ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED);
  aclmdlRI graph = this;
  EXPECT_FAILS(aclmdlRICaptureEnd(stream(), &graph), kWrongState, "a call failed");
  EXPECT_EQ(graph, nullptr);

  int runs = 0;
  Replay(Capture([&] { EXPECT_OK(Launch(stream(), [&](uint32_t* /*fault*/) { ++runs; })); }));
  EXPECT_EQ(runs, 1);
}

}  // namespace
}  // namespace opzero::runtime_test
