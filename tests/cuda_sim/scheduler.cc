#include "tests/cuda_sim/scheduler.h"

#include <cuda_runtime_api.h>

#include <algorithm>

#include "tests/cuda_sim/address_space.h"

namespace opzero::cuda_sim {
namespace {

// Between looks at what other processes have done.
constexpr std::chrono::microseconds kPause(500);

bool IsDone(const OperationPtr& operation) {
  return operation == nullptr || operation->state == Operation::State::kDone;
}

bool IsBlocking(const Stream& stream) { return (stream.flags & cudaStreamNonBlocking) == 0; }

template <typename... Parts>
[[noreturn]] void Invalidate(Capture& capture, cudaError_t code, const Parts&... parts) {
  if (capture.invalidation.empty()) capture.invalidation = absl::StrCat(parts...);
  throw Failure(code, parts...);
}

void RequireValid(const Capture& capture) {
  Require(capture.invalidation.empty(), cudaErrorStreamCaptureInvalidated,
          "the capture was spoilt earlier: ", capture.invalidation);
}

// Whether every node leads to one of `ends`.
bool AllJoin(const Graph& graph, const std::vector<size_t>& ends) {
  std::vector<bool> joined(graph.size());
  for (const size_t end : ends) joined[end] = true;
  for (size_t node = graph.size(); node-- > 0;) {
    if (!joined[node]) return false;
    for (const size_t earlier : graph[node].after) joined[earlier] = true;
  }
  return true;
}

}  // namespace

Scheduler::Scheduler() {
  for (int device = 0; device < kDeviceCount; ++device) {
    streams_.push_back(std::make_shared<Stream>(Stream{.device = device, .is_legacy = true}));
  }
}

cudaStream_t Scheduler::CreateStream(unsigned flags, int priority) {
  std::erase_if(streams_, [](const StreamPtr& old) { return old->destroyed && IsDone(old->last); });
  streams_.push_back(std::make_shared<Stream>(
      Stream{.device = ThisThread().device, .flags = flags, .priority = priority}));
  return handles_.Add(streams_.back());
}

void Scheduler::DestroyStream(cudaStream_t handle) {
  const StreamPtr stream = handles_.Take(handle);
  stream->destroyed = true;
  const std::shared_ptr<Capture> capture = std::exchange(stream->captured, {}).capture;
  if (capture != nullptr && capture->origin == stream.get()) LeaveCapture(*capture);
}

StreamPtr Scheduler::GetStream(cudaStream_t handle) const {
  if (handle == nullptr || handle == cudaStreamLegacy) return streams_[ThisThread().device];
  Require(handle != cudaStreamPerThread, cudaErrorNotSupported,
          "the simulator has no per-thread default stream");
  return handles_.Get(handle);
}

Stream& Scheduler::GetLaunchStream(cudaStream_t handle) const {
  Stream& stream = *GetStream(handle);
  Require(stream.device == ThisThread().device, cudaErrorInvalidResourceHandle,
          "the stream is on device ", stream.device, ", but the current device is ",
          ThisThread().device);
  return stream;
}

std::vector<OperationPtr> Scheduler::Predecessors(const Stream& stream) {
  std::vector<OperationPtr> operations = {stream.last};
  if (stream.is_legacy) {
    for (const StreamPtr& other : streams_) {
      if (other->device != stream.device || !IsBlocking(*other)) continue;
      if (other->capturing()) {
        Invalidate(*other->captured.capture, cudaErrorStreamCaptureImplicit,
                   "the legacy stream was used while a blocking stream was capturing");
      }
      operations.push_back(other->last);
    }
  } else if (IsBlocking(stream)) {
    operations.push_back(streams_[stream.device]->last);
  }
  std::erase_if(operations, IsDone);
  return operations;
}

OperationPtr Scheduler::NewOperation(Stream& stream, Task task, std::vector<OperationPtr> after) {
  auto operation = std::make_shared<Operation>(Operation{std::move(task), std::move(after)});
  if (const auto& chain = operation->task.chain) {
    operation->after.push_back(std::exchange(*chain, operation));
  }
  if (operation->task.has_ended) stream.runs_unasked = true;
  if (stream.runs_unasked) {
    Pursue([this, operation] { return Run(operation, /*may_wait=*/false, round_); });
  }
  return operation;
}

OperationPtr Scheduler::Append(Stream& stream, Task task, std::vector<OperationPtr> after) {
  for (OperationPtr& earlier : Predecessors(stream)) after.push_back(std::move(earlier));
  stream.last = NewOperation(stream, std::move(task), std::move(after));
  stream.last_used = ++clock_;
  return stream.last;
}

OperationPtr Scheduler::Enqueue(Stream& stream, Task task) {
  FailIfAsked(Call::kQueueing, cudaErrorLaunchOutOfResources);
  if (!stream.capturing()) return Append(stream, std::move(task));
  auto& [capture, nodes] = stream.captured;
  RequireValid(*capture);
  capture->graph.push_back({std::move(task), nodes});
  nodes = {capture->graph.size() - 1};
  return nullptr;
}

void Scheduler::Launch(Stream& stream, std::function<void()> kernel) {
  auto& machine = Global<Machine>();
  Require(!machine.ShouldFail(Call::kLaunch), cudaErrorLaunchOutOfResources,
          "the launch failed, as the test asked");
  Enqueue(stream, {std::move(kernel)});
  ++machine.launches;
}

void Scheduler::Replay(Stream& stream, const Graph& graph) {
  FailIfAsked(Call::kQueueing, cudaErrorLaunchOutOfResources);
  if (stream.capturing()) {
    Invalidate(*stream.captured.capture, cudaErrorStreamCaptureUnsupported,
               "a graph cannot be launched into a capturing stream");
  }
  const OperationPtr start = Append(stream, {});
  std::vector<OperationPtr> operations;
  for (const GraphNode& node : graph) {
    auto operation = NewOperation(stream, node.task, {start});
    for (const size_t earlier : node.after) operation->after.push_back(operations[earlier]);
    operations.push_back(std::move(operation));
  }
  // Run takes the last first, so independent branches run against the order of their capture.
  Append(stream, {}, std::move(operations));
}

void Scheduler::Record(Event& event, Stream& stream) {
  FailIfAsked(Call::kQueueing, cudaErrorLaunchOutOfResources);
  Require(event.device == stream.device, cudaErrorInvalidResourceHandle, "an event of device ",
          event.device, " cannot be recorded in a stream of device ", stream.device);
  if (stream.capturing()) RequireValid(*stream.captured.capture);
  event.recorded = stream.capturing() ? nullptr : Append(stream, {});
  event.captured = stream.captured;
}

void Scheduler::Wait(Stream& stream, const Event& event) {
  FailIfAsked(Call::kQueueing, cudaErrorLaunchOutOfResources);
  const auto& [capture, nodes] = event.captured;
  if (capture == nullptr) {
    if (event.recorded == nullptr) return;
    if (stream.capturing()) {
      Invalidate(*stream.captured.capture, cudaErrorStreamCaptureIsolation,
                 "a capturing stream waited for an event recorded outside the capture");
    }
    Append(stream, {}, {event.recorded});
    return;
  }
  Require(!capture->ended, cudaErrorInvalidValue, "the event belongs to a capture that has ended");
  RequireValid(*capture);
  if (stream.is_legacy) {
    Invalidate(*capture, cudaErrorStreamCaptureImplicit, "the legacy stream cannot join a capture");
  }
  if (stream.capturing() && stream.captured.capture != capture) {
    Invalidate(*stream.captured.capture, cudaErrorStreamCaptureMerge, "two captures cannot merge");
  }
  stream.captured.capture = capture;
  stream.captured.nodes.insert(stream.captured.nodes.end(), nodes.begin(), nodes.end());
}

OperationPtr Scheduler::Awaited(Stream& stream) {
  if (stream.capturing()) {
    Invalidate(*stream.captured.capture, cudaErrorStreamCaptureUnsupported,
               "the host waited for, or asked about, a capturing stream");
  }
  RequireNoStrictCapture("waiting for a stream");
  if (stream.is_legacy) {
    // It also waits for blocking streams, if they have been used since it was.
    const std::vector<OperationPtr> earlier = Predecessors(stream);
    const auto is_newer = [&](const StreamPtr& other) {
      return other->last_used > stream.last_used && std::ranges::count(earlier, other->last) != 0;
    };
    if (std::ranges::any_of(streams_, is_newer)) Append(stream, {});
  }
  return stream.last;
}

OperationPtr Scheduler::Awaited(const Event& event) {
  if (const auto& capture = event.captured.capture) {
    Require(!capture->ended, cudaErrorInvalidValue,
            "the event belongs to a capture that has ended");
    Invalidate(*capture, cudaErrorCapturedEvent,
               "the host waited for, or asked about, a captured event");
  }
  RequireNoStrictCapture("waiting for an event");
  return event.recorded;
}

void Scheduler::Execute(Operation& operation) {
  auto& machine = Global<Machine>();
  Task task = std::exchange(operation.task, {});
  operation.state = Operation::State::kRunning;
  if (task.action && !machine.fault) {
    if (task.on_host) {
      // It may wait for a thread that is calling CUDA.
      Global<AddressSpace>().CloseAll();
      machine.mutex.unlock();
      ThisThread().in_host_function = true;
      [&]() noexcept { task.action(); }();
      ThisThread().in_host_function = false;
      machine.mutex.lock();
      operation_done_.notify_all();
    } else {
      try {
        task.action();
      } catch (const Failure& fault) {
        machine.fault = fault;
      }
    }
  }
  if (task.has_ended) {
    operation.task = std::move(task);
    return;
  }
  operation.state = Operation::State::kDone;
  operation.done_at = std::chrono::steady_clock::now();
}

// For an operation that is running.
bool Scheduler::TryToEnd(Operation& operation) {
  if (!operation.task.has_ended) return false;
  auto& machine = Global<Machine>();
  try {
    if (!machine.fault && !operation.task.has_ended()) return false;
  } catch (const Failure& fault) {
    machine.fault = fault;
  }
  operation.task = {};
  operation.state = Operation::State::kDone;
  operation.done_at = std::chrono::steady_clock::now();
  operation_done_.notify_all();
  return true;
}

bool Scheduler::Run(OperationPtr goal, bool may_wait, uint64_t round) {
  // Not recursive: a stream may hold millions of operations.
  std::vector<OperationPtr> path = {std::move(goal)};
  while (!path.empty()) {
    const OperationPtr operation = path.back();
    if (IsDone(operation)) {
      path.pop_back();
    } else if (round != 0 && operation->stuck_in_round == round) {
      break;
    } else if (operation->state == Operation::State::kRunning) {
      if (TryToEnd(*operation)) continue;
      if (!may_wait) break;
      Global<AddressSpace>().CloseAll();
      operation_done_.wait_for(Global<Machine>().mutex, kPause);
    } else if (operation->after.empty()) {
      Execute(*operation);
    } else if (IsDone(operation->after.back())) {
      operation->after.pop_back();
    } else {
      path.push_back(operation->after.back());
    }
  }
  for (const OperationPtr& stuck : path) stuck->stuck_in_round = round;
  Global<AddressSpace>().CloseAll();
  return path.empty();
}

void Scheduler::Pursue(std::function<bool()> step) {
  pursued_.push_back(std::move(step));
  if (!std::exchange(pursuing_, true)) std::thread([this] { PursueAll(); }).detach();
}

void Scheduler::PursueAll() {
  while (true) {
    std::this_thread::sleep_for(kPause);
    const std::scoped_lock lock(Global<Machine>().mutex);
    pursuing_ = !pursued_.empty();
    if (!pursuing_) return;
    ++round_;
    for (std::function<bool()>& step : std::exchange(pursued_, {})) {
      if (!step()) pursued_.push_back(std::move(step));
    }
  }
}

void Scheduler::Finish(OperationPtr goal) {
  Run(std::move(goal));
  Global<Machine>().ThrowAnyFault();
}

void Scheduler::Query(const OperationPtr& goal) {
  if (IsDone(goal)) return;
  const bool asked_before = std::exchange(goal->queried, true);
  Require(asked_before && Run(goal, /*may_wait=*/false), cudaErrorNotReady, "not ready");
  Global<Machine>().ThrowAnyFault();
}

void Scheduler::RunDevice(int device) {
  std::vector<StreamPtr> streams = streams_;
  // The stream used last runs first, which is the order that a missing wait is least likely to
  // survive.
  std::ranges::sort(streams, std::greater(), &Stream::last_used);
  for (const StreamPtr& stream : streams) {
    if (stream->device == device) Run(stream->last);
  }
}

void Scheduler::FinishDevice(int device) {
  RunDevice(device);
  Global<Machine>().ThrowAnyFault();
}

void Scheduler::DropQueuedWork() {
  for (int device = 0; device < kDeviceCount; ++device) RunDevice(device);
}

void Scheduler::BeginCapture(Stream& stream, cudaStreamCaptureMode mode) {
  Require(!stream.is_legacy, cudaErrorStreamCaptureUnsupported, "the legacy stream cannot capture");
  Require(!stream.capturing(), cudaErrorIllegalState, "the stream is already capturing");
  stream.captured.capture =
      std::make_shared<Capture>(Capture{&stream, mode, std::this_thread::get_id()});
}

Graph Scheduler::EndCapture(Stream& stream) {
  Require(stream.capturing(), cudaErrorIllegalState, "the stream is not capturing");
  const auto [capture, ends] = stream.captured;
  if (capture->origin != &stream) {
    Invalidate(*capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
  }
  Require(capture->mode == cudaStreamCaptureModeRelaxed ||
              capture->thread == std::this_thread::get_id(),
          cudaErrorStreamCaptureWrongThread, "the capture began in another thread");
  LeaveCapture(*capture);
  Graph graph = std::move(capture->graph);
  RequireValid(*capture);
  Require(AllJoin(graph, ends), cudaErrorStreamCaptureUnjoined,
          "a stream that joined the capture has work that the first stream did not wait for");
  return graph;
}

void Scheduler::LeaveCapture(Capture& capture) {
  capture.ended = true;
  for (const StreamPtr& stream : streams_) {
    if (stream->captured.capture.get() == &capture) stream->captured = {};
  }
}

void Scheduler::RequireNoStrictCapture(const char* call) {
  const cudaStreamCaptureMode mode = ThisThread().capture_mode;
  if (mode == cudaStreamCaptureModeRelaxed) return;
  for (const StreamPtr& stream : streams_) {
    if (!stream->capturing()) continue;
    Capture& capture = *stream->captured.capture;
    const bool forbids =
        capture.thread == std::this_thread::get_id()
            ? capture.mode != cudaStreamCaptureModeRelaxed
            : capture.mode == cudaStreamCaptureModeGlobal && mode == cudaStreamCaptureModeGlobal;
    if (forbids) {
      Invalidate(capture, cudaErrorStreamCaptureUnsupported, call,
                 " is not allowed during a capture that is not relaxed");
    }
  }
}

void Scheduler::RequireNoCaptureOn(int device, const char* call) {
  for (const StreamPtr& stream : streams_) {
    if (stream->device == device && stream->capturing()) {
      Invalidate(*stream->captured.capture, cudaErrorStreamCaptureUnsupported, call,
                 " is not allowed while a stream of the device is capturing");
    }
  }
}

}  // namespace opzero::cuda_sim
