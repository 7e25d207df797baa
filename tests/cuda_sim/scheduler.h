// Streams, events and capture. Work waits until a synchronisation depends on it, so a missing wait
// always gives the stale result that it only sometimes gives on a GPU. The exception is a stream
// that has had work for which other processes wait: a thread of the simulator's runs it unasked.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "tests/cuda_sim/machine.h"

namespace opzero::cuda_sim {

struct Operation;
using OperationPtr = std::shared_ptr<Operation>;

// An empty action only marks a point in a stream. A Failure that it throws is a device fault.
struct Task {
  std::function<void()> action;
  bool on_host = false;
  // For work with other processes, which `action` only starts. It must not wait.
  std::function<bool()> has_ended;
  // The latest of the operations that run in the order of their queueing, whatever their streams.
  std::shared_ptr<OperationPtr> chain;
};

struct Operation {
  enum class State : uint8_t { kQueued, kRunning, kDone };

  Task task;
  std::vector<std::shared_ptr<Operation>> after;
  State state = State::kQueued;
  bool queried = false;
  uint64_t stuck_in_round = 0;
  std::chrono::steady_clock::time_point done_at;
};

// Nodes come after those that they depend on, which they name by position.
struct GraphNode {
  Task task;
  std::vector<size_t> after;
};
using Graph = std::vector<GraphNode>;

struct Stream;

struct Capture {
  const Stream* origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  // Why the capture is spoilt, or nothing.
  std::string invalidation;
  bool ended = false;
};

// A point in a capture: the nodes that whatever follows it depends on.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  std::vector<size_t> nodes;
};

struct Stream {
  int device = 0;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  bool is_legacy = false;
  bool destroyed = false;
  bool runs_unasked = false;
  OperationPtr last;
  uint64_t last_used = 0;
  CapturePoint captured;

  bool capturing() const { return captured.capture != nullptr; }
};

using StreamPtr = std::shared_ptr<Stream>;

struct Event {
  int device;
  unsigned flags;
  // At most one of these is set, by the latest record.
  OperationPtr recorded;
  CapturePoint captured;
};

class Scheduler {
 public:
  Scheduler();

  cudaStream_t CreateStream(unsigned flags, int priority);
  void DestroyStream(cudaStream_t handle);
  StreamPtr GetStream(cudaStream_t handle) const;
  // The same for a launch, whose stream must be on the current device.
  Stream& GetLaunchStream(cudaStream_t handle) const;

  // Queues `task` and returns its operation, or captures it and returns null.
  OperationPtr Enqueue(Stream& stream, Task task);
  // The same for a kernel, which counts as a launch and may be the one that FailNth chose.
  void Launch(Stream& stream, std::function<void()> kernel);
  void Replay(Stream& stream, const Graph& graph);
  void Record(Event& event, Stream& stream);
  void Wait(Stream& stream, const Event& event);

  // What the host must wait for to have waited for a stream or an event; null if nothing.
  OperationPtr Awaited(Stream& stream);
  OperationPtr Awaited(const Event& event);
  // Runs `goal` and what it depends on. Throws the fault, if there is one.
  void Finish(OperationPtr goal);
  // Throws cudaErrorNotReady the first time that it is asked about unfinished work, and finishes
  // the work the second time, so that polling ends, unless another thread or process holds it up.
  void Query(const OperationPtr& goal);
  void FinishDevice(int device);
  void DropQueuedWork();
  // Has the simulator's thread call `step`, under the lock, until it returns true.
  void Pursue(std::function<bool()> step);

  static void BeginCapture(Stream& stream, cudaStreamCaptureMode mode);
  Graph EndCapture(Stream& stream);
  // For a call that CUDA deems unsafe during a capture, unless the mode is relaxed.
  void RequireNoStrictCapture(const char* call);
  // For a call that waits for every stream of a device.
  void RequireNoCaptureOn(int device, const char* call);

 private:
  std::vector<OperationPtr> Predecessors(const Stream& stream);
  OperationPtr Append(Stream& stream, Task task, std::vector<OperationPtr> after = {});
  OperationPtr NewOperation(Stream& stream, Task task, std::vector<OperationPtr> after);
  // False if it would have to wait. Within a `round`, what was found stuck is not tried again.
  bool Run(OperationPtr goal, bool may_wait = true, uint64_t round = 0);
  void Execute(Operation& operation);
  bool TryToEnd(Operation& operation);
  void PursueAll();
  void RunDevice(int device);
  void LeaveCapture(Capture& capture);

  HandleTable<cudaStream_t, StreamPtr> handles_;
  // Each device's legacy stream, then the others, with destroyed ones until their work is done.
  std::vector<StreamPtr> streams_;
  uint64_t clock_ = 0;
  std::condition_variable_any operation_done_;
  std::vector<std::function<bool()>> pursued_;
  bool pursuing_ = false;
  uint64_t round_ = 0;
};

}  // namespace opzero::cuda_sim
