// The CUDA runtime's calls about streams, events and graphs.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <thread>

#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim {
namespace {

constexpr int kGreatestPriority = -5;

using Events = HandleTable<cudaEvent_t, std::shared_ptr<Event>>;
using Graphs = HandleTable<cudaGraph_t, std::shared_ptr<const Graph>>;
using Executables = HandleTable<cudaGraphExec_t, std::shared_ptr<const Graph>>;

struct Launching {
  std::set<cudaGraphExec_t> graphs;
};

Stream& StreamOf(cudaStream_t stream) { return *Global<Scheduler>().GetStream(stream); }
Event& EventOf(cudaEvent_t event) { return *Global<Events>().Get(event); }

void RequireCaptureMode(cudaStreamCaptureMode mode) {
  Require(mode == cudaStreamCaptureModeGlobal || mode == cudaStreamCaptureModeThreadLocal ||
              mode == cudaStreamCaptureModeRelaxed,
          cudaErrorInvalidValue, "there is no such capture mode");
}

cudaStreamCaptureStatus CaptureStatus(const Stream& stream) {
  if (!stream.capturing()) return cudaStreamCaptureStatusNone;
  return stream.captured.capture->invalidation.empty() ? cudaStreamCaptureStatusActive
                                                       : cudaStreamCaptureStatusInvalidated;
}

OperationPtr TimedRecord(const Event& event) {
  Require((event.flags & cudaEventDisableTiming) == 0, cudaErrorInvalidResourceHandle,
          "the event was created without timing");
  OperationPtr record = Global<Scheduler>().Awaited(event);
  Require(record != nullptr, cudaErrorInvalidResourceHandle, "the event was never recorded");
  return record;
}

}  // namespace

extern "C" {

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return Api([&] {
    if (leastPriority != nullptr) *leastPriority = 0;
    if (greatestPriority != nullptr) *greatestPriority = kGreatestPriority;
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int priority) {
  return Api([&] {
    cudaStream_t& result = Out(pStream);
    Require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "unknown stream flags ", flags);
    FailIfAsked(Call::kCreation);
    result = Global<Scheduler>().CreateStream(flags, std::clamp(priority, kGreatestPriority, 0));
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cudaStreamCreateWithPriority(pStream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return cudaStreamCreateWithFlags(pStream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Api([&] { Global<Scheduler>().DestroyStream(stream); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t hStream, int* device) {
  return Api([&] { Out(device) = StreamOf(hStream).device; });
}

cudaError_t cudaStreamGetPriority(cudaStream_t hStream, int* priority) {
  return Api([&] { Out(priority) = StreamOf(hStream).priority; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Api([&] { Global<Scheduler>().Finish(Global<Scheduler>().Awaited(StreamOf(stream))); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Api([&] { Global<Scheduler>().Query(Global<Scheduler>().Awaited(StreamOf(stream))); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Api([&] {
    Require(flags == 0, cudaErrorNotSupported, "the simulator has no external events");
    Global<Scheduler>().Wait(StreamOf(stream), EventOf(event));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  return Api([&] {
    Require(fn != nullptr, cudaErrorInvalidValue, "the host function is null");
    Global<Scheduler>().Enqueue(StreamOf(stream), {[=] { fn(userData); }, /*on_host=*/true});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Api([&] {
    cudaEvent_t& result = Out(event);
    Require(flags <= (cudaEventBlockingSync | cudaEventDisableTiming), cudaErrorInvalidValue,
            "unknown event flags ", flags);
    FailIfAsked(Call::kCreation);
    result = Global<Events>().Add(std::make_shared<Event>(Event{ThisThread().device, flags}));
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Api([&] { Global<Events>().Take(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Api([&] { Global<Scheduler>().Record(EventOf(event), StreamOf(stream)); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Api([&] { Global<Scheduler>().Finish(Global<Scheduler>().Awaited(EventOf(event))); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Api([&] { Global<Scheduler>().Query(Global<Scheduler>().Awaited(EventOf(event))); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return Api([&] {
    Require(EventOf(start).device == EventOf(end).device, cudaErrorInvalidResourceHandle,
            "the events belong to different devices");
    const OperationPtr first = TimedRecord(EventOf(start));
    const OperationPtr second = TimedRecord(EventOf(end));
    Global<Scheduler>().Query(first);
    Global<Scheduler>().Query(second);
    Out(ms) = std::chrono::duration<float, std::milli>(second->done_at - first->done_at).count();
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return ApiDespiteFault([&] {
    RequireCaptureMode(Out(mode));
    std::swap(*mode, ThisThread().capture_mode);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Api([&] {
    RequireCaptureMode(mode);
    Scheduler::BeginCapture(StreamOf(stream), mode);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return Api([&] {
    Out(pGraph) = nullptr;
    auto graph = std::make_shared<const Graph>(Global<Scheduler>().EndCapture(StreamOf(stream)));
    FailIfAsked(Call::kCreation);
    *pGraph = Global<Graphs>().Add(std::move(graph));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return Api([&] { Out(pCaptureStatus) = CaptureStatus(StreamOf(stream)); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return Api([&] {
    cudaGraphExec_t& result = Out(pGraphExec);
    Require(flags == 0, cudaErrorNotSupported, "the simulator has no instantiation flags");
    FailIfAsked(Call::kCreation);
    result = Global<Executables>().Add(Global<Graphs>().Get(graph));
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(pGraphExec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  std::set<cudaGraphExec_t>& launching = Global<Launching>().graphs;
  const cudaError_t entry = Api([&] {
    Require(launching.insert(graphExec).second, cudaErrorInvalidValue,
            "two threads launch the graph at once");
  });
  if (entry != cudaSuccess) return entry;
  std::this_thread::yield();
  const cudaError_t status = Api(
      [&] { Global<Scheduler>().Replay(StreamOf(stream), *Global<Executables>().Get(graphExec)); });
  const std::scoped_lock lock(Global<Machine>().mutex);
  launching.erase(graphExec);
  return status;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return Api([&] { Global<Executables>().Take(graphExec); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Api([&] { Global<Graphs>().Take(graph); });
}

}  // extern "C"

}  // namespace opzero::cuda_sim
