// Work runs as late as CUDA allows, so that a missing synchronisation always shows.
#include <chrono>
#include <functional>
#include <future>
#include <thread>

#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

class Streams : public SimulatorTest {
 protected:
  // *out = *in + 1
  cudaError_t Increment(cudaStream_t on, int* out, int* in) const {
    return LaunchOn(on, increment_, 1, 1, {out, in});
  }

 private:
  cudaKernel_t increment_ = Kernel("*p.out = *p.in + 1;");
};

TEST_F(Streams, AResultReadBeforeSynchronisationIsStale) {
  int* value = Device(std::vector{41});
  int* result = Pinned(1);
  Ok(Increment(stream, value, value));
  Ok(cudaMemcpyAsync(result, value, 4, cudaMemcpyDeviceToHost, stream));
  EXPECT_EQ(*result, kDirty);
  Ok(cudaStreamSynchronize(NewStream()));
  Ok(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(*result, kDirty);
  Ok(cudaStreamSynchronize(stream));
  EXPECT_EQ(*result, 42);
}

TEST_F(Streams, AMissingWaitBetweenStreamsGivesTheOldValue) {
  for (const bool whole_device : {false, true}) {
    for (const bool waits : {false, true}) {
      cudaStream_t producer = NewStream();
      cudaEvent_t produced = NewEvent();
      int* value = Device(std::vector{10});
      int* result = Pinned(1);
      Ok(Increment(producer, value, value));
      Ok(cudaEventRecord(produced, producer));
      if (waits) Ok(cudaStreamWaitEvent(stream, produced));
      Ok(Increment(stream, result, value));
      Ok(whole_device ? cudaDeviceSynchronize() : cudaStreamSynchronize(stream));
      EXPECT_EQ(*result, waits ? 12 : 11);
    }
  }
}

TEST_F(Streams, AnEventStandsForTheWorkBeforeItsRecordAndNoMore) {
  int* count = Pinned(1);
  *count = 0;
  cudaEvent_t event = NewEvent();
  cudaStream_t follower = NewStream();
  Ok(cudaEventSynchronize(event));
  Ok(Increment(stream, count, count));
  Ok(cudaEventRecord(event, stream));
  Ok(cudaStreamWaitEvent(follower, event));
  Ok(Increment(stream, count, count));
  Ok(cudaEventRecord(event, stream));
  Ok(Increment(stream, count, count));
  Ok(cudaStreamSynchronize(follower));
  EXPECT_EQ(*count, 1);
  Ok(cudaEventSynchronize(event));
  EXPECT_EQ(*count, 2);
}

TEST_F(Streams, TheLegacyStreamWaitsOnlyForBlockingStreams) {
  int* counts = Pinned(2);
  counts[0] = counts[1] = 0;
  Ok(Increment(NewStream(cudaStreamDefault), counts, counts));
  Ok(Increment(stream, counts + 1, counts + 1));
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaSuccess);
  EXPECT_EQ(counts[0], 1);
  EXPECT_EQ(counts[1], 0);
}

TEST_F(Streams, PollingFirstHearsNotReadyAndThenEnds) {
  int* value = Device(1);
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
  Ok(Increment(stream, value, value));
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(stream), cudaSuccess);
}

TEST_F(Streams, ElapsedTimeNeedsTwoFinishedEventsThatKeepTime) {
  cudaEvent_t start = NewEvent();
  cudaEvent_t end = NewEvent();
  float elapsed = 0;
  EXPECT_EQ(cudaEventElapsedTime(&elapsed, start, end), cudaErrorInvalidResourceHandle);
  Ok(cudaEventRecord(start, stream));
  Ok(cudaLaunchHostFunc(
      stream, [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }, nullptr));
  Ok(cudaEventRecord(end, stream));
  EXPECT_EQ(cudaEventElapsedTime(&elapsed, start, end), cudaErrorNotReady);
  Ok(cudaEventSynchronize(end));
  Ok(cudaEventElapsedTime(&elapsed, start, end));
  EXPECT_GE(elapsed, 2);

  cudaEvent_t untimed = nullptr;
  Ok(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
  Ok(cudaEventRecord(untimed, stream));
  Ok(cudaEventSynchronize(untimed));
  EXPECT_EQ(cudaEventElapsedTime(&elapsed, start, untimed), cudaErrorInvalidResourceHandle);
  Ok(cudaEventDestroy(untimed));
}

TEST_F(Streams, AHostFunctionMayNotCallCuda) {
  cudaError_t answer = cudaSuccess;
  const auto call = [](void* out) { *static_cast<cudaError_t*>(out) = cudaDeviceSynchronize(); };
  Ok(cudaLaunchHostFunc(stream, call, &answer));
  Ok(cudaStreamSynchronize(stream));
  EXPECT_EQ(answer, cudaErrorNotPermitted);
}

TEST_F(Streams, ABlockedHostFunctionHoldsUpOnlyItsOwnStream) {
  struct Gate {
    std::promise<void> entered, opened;
  } gate;
  const auto block = [](void* data) {
    static_cast<Gate*>(data)->entered.set_value();
    static_cast<Gate*>(data)->opened.get_future().wait();
  };
  cudaStream_t blocked = NewStream();
  Ok(cudaLaunchHostFunc(blocked, block, &gate));
  std::jthread first([&] { EXPECT_EQ(cudaStreamSynchronize(blocked), cudaSuccess); });
  gate.entered.get_future().wait();
  std::jthread second([&] { EXPECT_EQ(cudaStreamSynchronize(blocked), cudaSuccess); });
  EXPECT_EQ(cudaStreamQuery(blocked), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(blocked), cudaErrorNotReady);
  int* value = Pinned(1);
  Ok(Increment(stream, value, value));
  Ok(cudaStreamSynchronize(stream));
  EXPECT_EQ(*value, kDirty + 1);
  gate.opened.set_value();
}

TEST_F(Streams, ADestroyedStreamStillDoesItsWork) {
  int* value = Pinned(1);
  cudaStream_t doomed = NewStream();
  Ok(Increment(doomed, value, value));
  Ok(cudaStreamDestroy(doomed));
  NewStream();
  EXPECT_EQ(cudaStreamSynchronize(doomed), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaStreamDestroy(doomed), cudaErrorInvalidResourceHandle);
  Ok(cudaDeviceSynchronize());
  EXPECT_EQ(*value, kDirty + 1);
}

TEST_F(Streams, AnEventBelongsToOneDeviceButAnyMayWaitForIt) {
  int* value = Pinned(1);
  cudaEvent_t event = NewEvent();
  Ok(Increment(stream, value, value));
  Ok(cudaEventRecord(event, stream));
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
  Ok(cudaSetDevice(1));
  cudaStream_t remote = NewStream();
  EXPECT_EQ(cudaEventRecord(event, remote), cudaErrorInvalidResourceHandle);
  Ok(cudaDeviceSynchronize());
  EXPECT_EQ(*value, kDirty);
  Ok(cudaStreamWaitEvent(remote, event));
  Ok(cudaDeviceSynchronize());
  EXPECT_EQ(*value, kDirty + 1);
}

TEST_F(Streams, AQueueMayBeVeryLong) {
  int* value = Device(std::vector{0});
  for (int i = 0; i < 200'000; ++i) Ok(Increment(stream, value, value));
  EXPECT_THAT(Read(value, 1), ElementsAre(200'000));
}

TEST_F(Streams, EightThreadsUseTheirOwn) {
  constexpr std::string_view kAdd = R"(
    __shared__ int amount;
    if (i == 0) amount = p.n;
    BlockBarrier();
    p.out[i] += amount;)";
  const std::vector add = {Kernel(kAdd, 90), Kernel(kAdd, 80)};
  const auto work = [&](int id) {
    Ok(cudaSetDevice(id % 2));
    cudaStream_t own = nullptr;
    Ok(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
    for (int round = 0; round < 50; ++round) {
      std::vector<int> values(64, round);
      void* memory = nullptr;
      Ok(cudaMalloc(&memory, 256));
      Ok(cudaMemcpyAsync(memory, values.data(), 256, cudaMemcpyDefault, own));
      Ok(LaunchOn(own, add[id % 2], 1, 64, {static_cast<int*>(memory), nullptr, id}));
      Ok(cudaMemcpyAsync(values.data(), memory, 256, cudaMemcpyDefault, own));
      Ok(cudaStreamSynchronize(own));
      Ok(cudaFree(memory));
      EXPECT_THAT(values, Each(round + id));
    }
    Ok(cudaStreamDestroy(own));
  };
  std::vector<std::future<void>> threads(8);
  for (int id = 0; id < 8; ++id) threads[id] = std::async(std::launch::async, work, id);
  for (std::future<void>& thread : threads) thread.get();
}

class Capture : public Streams {
 protected:
  void Begin(cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed) {
    Ok(cudaStreamBeginCapture(stream, mode));
  }

  // Replays what was captured, `times` times, and destroys it before it has run.
  cudaError_t End(int times = 0) {
    cudaGraph_t graph = nullptr;
    if (const cudaError_t error = cudaStreamEndCapture(stream, &graph)) return error;
    cudaGraphExec_t executable = nullptr;
    Ok(cudaGraphInstantiate(&executable, graph, 0));
    Ok(cudaGraphDestroy(graph));
    for (int i = 0; i < times; ++i) Ok(cudaGraphLaunch(executable, stream));
    return cudaGraphExecDestroy(executable);
  }

  void Follow(cudaStream_t follower, cudaStream_t leader) {
    cudaEvent_t event = NewEvent();
    Ok(cudaEventRecord(event, leader));
    Ok(cudaStreamWaitEvent(follower, event));
  }
};

TEST_F(Capture, RecordsWithoutRunningAndReplays) {
  int* value = Device(std::vector{0});
  const uint64_t launches = LaunchCount();
  const uint64_t runs = KernelRunCount();
  Begin();
  Ok(Increment(stream, value, value));
  Ok(Increment(stream, value, value));
  Ok(End(3));
  EXPECT_THAT(Read(value, 1), ElementsAre(6));
  EXPECT_EQ(LaunchCount(), launches + 2);
  EXPECT_EQ(KernelRunCount(), runs + 6);
}

TEST_F(Capture, KeepsTheAddressOfPageableMemoryAndNotItsContents) {
  int* value = Device(1);
  int pageable = 1;
  Begin();
  Ok(cudaMemcpyAsync(value, &pageable, 4, cudaMemcpyHostToDevice, stream));
  Ok(End(1));
  pageable = 2;
  EXPECT_THAT(Read(value, 1), ElementsAre(2));
}

TEST_F(Capture, AForkedStreamMustRejoin) {
  cudaStream_t branch = NewStream();
  for (const bool rejoins : {false, true}) {
    int* value = Device(std::vector{0});
    Begin();
    Follow(branch, stream);
    Ok(Increment(branch, value, value));
    if (rejoins) Follow(stream, branch);
    Ok(Increment(stream, value, value));
    EXPECT_EQ(End(1), rejoins ? cudaSuccess : cudaErrorStreamCaptureUnjoined);
    EXPECT_THAT(Read(value, 1), ElementsAre(rejoins ? 2 : 0));
    EXPECT_EQ(cudaStreamSynchronize(branch), cudaSuccess);
  }
}

TEST_F(Capture, AMissingWaitBetweenBranchesGivesTheOldValue) {
  cudaStream_t branch = NewStream();
  int* values = Device({10, 0});
  Begin();
  Follow(branch, stream);
  Ok(Increment(branch, values, values));
  Ok(Increment(stream, values + 1, values));
  Follow(stream, branch);
  Ok(End(1));
  EXPECT_THAT(Read(values, 2), ElementsAre(11, 11));
}

TEST_F(Capture, WaitingSpoilsItButItMustStillEnd) {
  int* value = Device(1);
  cudaEvent_t outside = NewEvent();
  cudaEvent_t inside = NewEvent();
  Ok(cudaEventRecord(outside, stream));
  const std::vector<std::pair<std::function<cudaError_t()>, cudaError_t>> mistakes = {
      {[&] { return cudaStreamSynchronize(stream); }, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaStreamQuery(stream); }, cudaErrorStreamCaptureUnsupported},
      {cudaDeviceSynchronize, cudaErrorStreamCaptureUnsupported},
      {[&] { return cudaEventQuery(inside); }, cudaErrorCapturedEvent},
      {[&] { return cudaStreamWaitEvent(stream, outside); }, cudaErrorStreamCaptureIsolation},
  };
  for (const auto& [mistake, error] : mistakes) {
    Begin();
    Ok(cudaEventRecord(inside, stream));
    EXPECT_EQ(mistake(), error);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    Ok(cudaStreamIsCapturing(stream, &status));
    EXPECT_EQ(status, cudaStreamCaptureStatusInvalidated);
    EXPECT_EQ(Increment(stream, value, value), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(End(), cudaErrorStreamCaptureInvalidated);
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  }
}

TEST_F(Capture, TheModeSaysWhoMayAllocate) {
  const auto allocates = [] {
    void* memory = nullptr;
    return cudaMalloc(&memory, 4) == cudaSuccess && cudaFree(memory) == cudaSuccess;
  };
  for (const cudaStreamCaptureMode mode :
       {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
        cudaStreamCaptureModeRelaxed}) {
    Begin(mode);
    EXPECT_EQ(std::async(std::launch::async, allocates).get(), mode != cudaStreamCaptureModeGlobal);
    EXPECT_EQ(allocates(), mode == cudaStreamCaptureModeRelaxed);
    EXPECT_EQ(End() == cudaSuccess, mode == cudaStreamCaptureModeRelaxed);
  }
}

TEST_F(Capture, BeginsAndEndsInTheRightPlace) {
  EXPECT_EQ(cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeRelaxed),
            cudaErrorStreamCaptureUnsupported);
  EXPECT_EQ(End(), cudaErrorIllegalState);
  Begin(cudaStreamCaptureModeThreadLocal);
  EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), cudaErrorIllegalState);
  EXPECT_EQ(std::async(std::launch::async, [&] { return End(); }).get(),
            cudaErrorStreamCaptureWrongThread);
  EXPECT_EQ(End(), cudaSuccess);
}

TEST_F(Capture, OfABlockingStreamRulesOutTheLegacyStream) {
  int* value = Device(1);
  stream = NewStream(cudaStreamDefault);
  Begin();
  EXPECT_EQ(Increment(nullptr, value, value), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(End(), cudaErrorStreamCaptureInvalidated);
}

}  // namespace
}  // namespace opzero::cuda_sim
