// What the collectives' C interface asks of a flavor. It has checked every argument by the time it
// calls. Failures are op::Error.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "opdev/data_type.h"

namespace opzero::collectives {

using Clock = std::chrono::steady_clock;

enum class Kind : uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kReduceScatterV,
  kAllGather,
  kAllGatherV,
  kBroadcast,
  kScatter,
  kAllToAll,
  kAllToAllV,
  kSend,
  kReceive,
};

enum class Reduction : uint8_t { kSum, kProduct, kMax, kMin };

// A part of a buffer for each rank, in elements.
struct Pieces {
  std::vector<uint64_t> counts, offsets;
};

// A buffer that this rank does not use may be null. The two may be the same, or one may be this
// rank's part of the other. A broadcast has its buffer as both.
struct Call {
  bool is_point_to_point() const { return kind >= Kind::kSend; }
  bool reduces() const { return kind <= Kind::kReduceScatterV; }

  Kind kind;
  const void* send = nullptr;
  void* receive = nullptr;
  // Of one rank's part, or of a buffer that has no parts. It may be 0.
  uint64_t count = 0;
  op::DataType dtype = op::DataType::kUInt8;
  Reduction reduction = Reduction::kSum;
  int peer = 0;  // Or the root. A send or receive is never with this rank itself.
  // For the kinds that end in V, and the buffers that have parts.
  Pieces sent, received;
  // A collective's place among its communicator's, from 1.
  uint64_t number = 0;
};

// The ranks of a communicator. It outlives their engine, and any thread may call.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int own() const = 0;
  virtual int count() const = 0;
  // How many of them are on this machine, this one included.
  virtual int local_count() const = 0;
  // The only network interface on which an engine may listen, such as "lo".
  virtual const std::string& interface() const = 0;

  // Each rank's `text`, for connecting. Every rank must call, and it waits for them.
  virtual std::vector<std::string> Gather(const std::string& text) = 0;
  // For a call that has been under way since `start`. Fails, naming a rank where it can, if the
  // call can never end or its time has run out. It does not wait.
  virtual void CheckOn(const Call& call, Clock::time_point start) const = 0;
};

// One thread at a time calls it. After a failure only the destructor runs, which must then end
// whatever the engine has queued, and must not wait for another rank.
class Engine {
 public:
  // Sends that are under way still reach their peers, unless it has failed.
  virtual ~Engine() = default;

  // Queues the calls on `native_stream`, or on the host runs them. None waits for another of the
  // group, and a send does not wait for its receive. If they fail after this has returned, the
  // engine stores `fault_code` in `fault` before the stream goes on.
  virtual void Run(std::span<const Call> group, void* native_stream, uint32_t* fault,
                   uint32_t fault_code) = 0;
  // Called about every 100 ms by a thread of the communicator's, whose device is the engine's.
  // Fails if work that Run left under way has failed, or if Ranks::CheckOn does for it.
  virtual void Poll() = 0;
};

// On the calling thread's device. Every rank calls it together.
using Connect = std::unique_ptr<Engine> (*)(Ranks& ranks);

// Defined by the flavor that is linked. Null if it moves no data.
Connect ActiveEngine();

}  // namespace opzero::collectives
