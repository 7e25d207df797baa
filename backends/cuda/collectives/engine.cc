// Collectives on NCCL. See docs/distributed.md.
#include "backends/cuda/collectives/engine.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>

#include "backends/cuda/collectives/link.h"
#include "backends/cuda/collectives/nccl_communicator.h"
#include "backends/cuda/collectives/translation.h"
#include "backends/cuda/collectives/watch.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "opdev/error.h"
#include "opdev/process/log.h"

namespace opzero {
namespace cuda {
namespace {

using collectives::Call;
using collectives::Clock;
using collectives::Kind;

// A link's id must be made before it is needed, and costs a thread and a socket until then.
constexpr int kLinkReach = 8;

// In rising order.
std::vector<int> NeighboursOf(int rank, int count, int reach) {
  std::vector<int> neighbours;
  for (int other = 0; other < count; ++other) {
    const int distance = std::abs(other - rank);
    if (other != rank && std::min(distance, count - distance) <= reach) neighbours.push_back(other);
  }
  return neighbours;
}

nccl::UniqueId IdAt(const std::string& ids, size_t position) {
  nccl::UniqueId id{};
  if (ids.size() < (position + 1) * sizeof(id)) {
    op::FailWith(ACL_ERROR_RT_FAILURE, "a rank sent no id of NCCL's; is it of another flavor?");
  }
  std::memcpy(&id, &ids[position * sizeof(id)], sizeof(id));
  return id;
}

class NcclEngine final : public collectives::Engine {
 public:
  explicit NcclEngine(collectives::Ranks& ranks)
      : ranks_(ranks), watch_(ranks, device_), conversion_(LoadWidthConversion()) {}

  ~NcclEngine() override {
    try {
      if (!closed_) Guarded([&] { Drain(); });
      Close(/*abort=*/false);
    } catch (const std::exception& error) {
      Log().warn("a communicator was destroyed before its calls could end: {}", error.what());
    }
    // NCCL may take as long as a graph lives.
    const Clock::time_point limit = Clock::now() + std::chrono::seconds(2);
    for (const std::future<void>& closing : closing_) closing.wait_until(limit);
  }

  // Each rank offers an id for its link to each neighbour. Rank 0's last is the collectives'.
  void Connect(int reach) {
    const int own = ranks_.own();
    const std::vector<int> neighbours = NeighboursOf(own, ranks_.count(), reach);
    std::string offered;
    for (size_t i = 0; i < neighbours.size() + (own == 0 ? 1 : 0); ++i) {
      const nccl::UniqueId id = NewNcclId();
      offered.append(id.bytes.data(), id.bytes.size());
    }
    const std::vector<std::string> ids = ranks_.Gather(offered);
    const auto id_between = [&](int sender, int receiver) {
      const std::vector<int> receivers = NeighboursOf(sender, ranks_.count(), reach);
      return IdAt(ids[sender], std::ranges::find(receivers, receiver) - receivers.begin());
    };
    for (const int peer : neighbours) {
      links_.try_emplace(peer, watch_, device_, id_between(own, peer), id_between(peer, own));
    }
    Guarded([&] {
      all_.Open(IdAt(ids[0], neighbours.size()), own, ranks_.count());
      Await({&joining_, 1}, [&] { return all_.IsReady(); });
    });
  }

  void Run(std::span<const Call> group, void* native_stream, uint32_t* fault,
           uint32_t fault_code) override {
    Guarded([&] { Queue(group, static_cast<cudaStream_t>(native_stream), {fault, fault_code}); });
  }

  void Poll() override {
    Guarded([&] { CheckOnAll(); });
  }

 private:
  void Guarded(absl::FunctionRef<void()> body) {
    try {
      const BesideCapture scope(device_);
      body();
    } catch (...) {
      watch_.Fail();
      Close(/*abort=*/true);
      throw;
    }
  }

  void Drain() {
    Await({}, [&] { return watch_.HaveAllEnded(); });
    // The communicator may have failed elsewhere, and then later replays must not wait.
    if (watch_.has_captured()) ranks_.CheckOn(joining_, Clock::now());
  }

  void Close(bool abort) {
    if (std::exchange(closed_, true)) return;
    std::shared_ptr<const void> scratch = watch_.TakeScratch();
    for (auto& [peer, link] : links_) link.Close(abort, scratch, closing_);
    closing_.push_back(all_.Close(abort, std::move(scratch)));
  }

  void CheckOnAll() {
    all_.IsReady();
    for (auto& [peer, link] : links_) link.CheckOnPosted();
    watch_.Poll();
  }

  // Nobody else polls meanwhile.
  void Await(std::span<const Call> calls, absl::FunctionRef<bool()> is_over) {
    constexpr std::chrono::milliseconds kSpin(1);
    const Clock::time_point start = Clock::now();
    while (!is_over()) {
      if (Clock::now() - start < kSpin) {
        std::this_thread::yield();
        continue;
      }
      CheckOnAll();
      watch_.CheckOn(calls, start, is_over);
      std::this_thread::sleep_for(kSpin);
    }
  }

  void AwaitLink(const Call& call) {
    Await({&call, 1}, [&] { return links_.at(call.peer).Advance(); });
  }

  // Sends go first and receives last, since nothing waits for a receive but a captured send.
  void Queue(std::span<const Call> group, cudaStream_t stream, FaultReport report) {
    const bool captured = IsCapturing(stream);
    std::vector<Call> shared, sends, receives;
    for (const Call& call : group) {
      if (call.is_point_to_point() && call.count == 0) continue;
      if (!call.is_point_to_point() || !links_.contains(call.peer)) {
        shared.push_back(call);
        continue;
      }
      links_.at(call.peer).Open();
      (call.kind == Kind::kSend ? sends : receives).push_back(call);
    }

    for (const Call& send : sends) {
      if (captured) {
        Branch(send, stream, report);
      } else {
        links_.at(send.peer).Post(send, stream);
      }
    }
    if (!shared.empty()) QueueShared(shared, stream, captured, report);
    for (const Call& receive : receives) {
      AwaitLink(receive);
      Watch::Entry& entry = watch_.Add({&receive, 1}, captured);
      watch_.Begin(entry, stream);
      links_.at(receive.peer).Receive(receive.receive, BytesOf(receive), stream);
      AwaitLink(receive);
      watch_.End(entry, stream, report);
    }
    if (!captured) return;
    // A graph can leave nothing running.
    for (const Call& send : sends) Follow(stream, links_.at(send.peer).branch());
  }

  void Branch(const Call& send, cudaStream_t stream, FaultReport report) {
    const Link& link = links_.at(send.peer);
    AwaitLink(send);
    Follow(link.branch(), stream);
    Watch::Entry& entry = watch_.Add({&send, 1}, /*captured=*/true);
    watch_.Begin(entry, link.branch());
    link.Send(send.send, BytesOf(send), link.branch());
    AwaitLink(send);
    watch_.End(entry, link.branch(), report);
  }

  void QueueShared(std::span<const Call> calls, cudaStream_t stream, bool captured,
                   FaultReport report) {
    Watch::Entry& entry = watch_.Add(calls, captured);
    std::vector<Translation> translations;
    translations.reserve(calls.size());
    for (const Call& call : calls) {
      translations.emplace_back(call, ranks_, stream, conversion_,
                                [&](size_t bytes) { return watch_.Lend(entry, bytes); });
    }
    watch_.Begin(entry, stream);
    all_.Group([&](nccl::Comm* handle) {
      for (const Translation& translation : translations) translation.Issue(handle);
    });
    // NCCL connects ranks when a call first needs it, which waits for them.
    Await(calls, [&] { return all_.IsReady(); });
    for (const Translation& translation : translations) translation.Finish();
    watch_.End(entry, stream, report);
  }

  void Follow(cudaStream_t follower, cudaStream_t leader) const {
    Check(cudaStreamWaitEvent(follower, EventAtEndOf(leader, device_).get(), 0),
          "cudaStreamWaitEvent");
  }

  collectives::Ranks& ranks_;
  const int device_ = CurrentDevice();
  // Stands for connecting, in which no rank is behind another.
  const Call joining_ = {.kind = Kind::kAllGather};
  Watch watch_;
  // Loaded early, since loading a kernel may wait for those that run.
  DeviceKernel conversion_;
  NcclCommunicator all_;
  std::map<int, Link> links_;
  bool closed_ = false;
  std::vector<std::future<void>> closing_;
};

}  // namespace

std::unique_ptr<collectives::Engine> ConnectNccl(collectives::Ranks& ranks, int reach) {
  const BesideCapture scope;
  ConfineNcclTo(ranks.interface());
  auto engine = std::make_unique<NcclEngine>(ranks);
  engine->Connect(reach);
  return engine;
}

}  // namespace cuda

collectives::Connect collectives::ActiveEngine() {
  return [](Ranks& ranks) { return cuda::ConnectNccl(ranks, cuda::kLinkReach); };
}

}  // namespace opzero
