// NCCL's calls: communicators, groups, and the order in which they reach streams.
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <thread>

#include "tests/cuda_sim/libraries/call.h"
#include "tests/cuda_sim/libraries/nccl.h"
#include "tests/cuda_sim/libraries/nccl_kernel.h"
#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim {
namespace nccl_api {
namespace {

using cuda::nccl::Comm;
using cuda::nccl::Config;
using cuda::nccl::Operator;
using cuda::nccl::Result;
using cuda::nccl::Type;
using cuda::nccl::UniqueId;
using Kind = NcclCall::Kind;

constexpr int kBadArgument = static_cast<int>(Result::kInvalidArgument);
constexpr int kBadUsage = static_cast<int>(Result::kInvalidUsage);
constexpr std::string_view kIdPrefix = "sim";

struct LastNcclError {
  const char* Keep(const char* text) { return latest = texts.insert(text).first->c_str(); }

  std::set<std::string> texts;
  const char* latest = "";
};

Result Noting(absl::FunctionRef<void()> body) {
  try {
    body();
    return Result::kSuccess;
  } catch (const Refusal& refusal) {
    Global<LastNcclError>().Keep(refusal.what());
    return static_cast<Result>(refusal.status);
  } catch (const Failure& failure) {
    Global<LastNcclError>().Keep(failure.what());
    return Result::kCudaError;
  }
}

Result Locked(absl::FunctionRef<void()> body) {
  const std::scoped_lock lock(Global<Machine>().mutex);
  return Noting(body);
}

class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  Communicator(const std::string& name, int own, int count)
      : own_(own), count_(count), mesh_(std::in_place, name, own, count) {}

  void Join() {
    Continue([this] { return mesh_->Join(); });
  }

  Result State() {
    Step();
    return error_ == Result::kSuccess && pending_ ? Result::kInProgress : error_;
  }

  void RequireIdle() const {
    Need(error_ == Result::kSuccess, static_cast<int>(error_), "the communicator has failed");
    Need(!pending_, kBadArgument, "the communicator's last call is still in progress");
  }

  void RequireValid(const NcclCall& call, const Stream& stream) const {
    RequireIdle();
    Need(stream.device == device_, kBadUsage, "the stream is on another device");
    Need(call.type >= Type::kInt8 && call.type <= Type::kBFloat16, kBadArgument, "no such type");
    Need(call.op >= Operator::kSum && call.op <= Operator::kMin, kBadArgument, "no such operator");
    Need(call.peer >= 0 && call.peer < count_, kBadArgument, "there is no rank ", call.peer);
    const Span input = call.Input(own_, count_);
    const Span output = call.Output(own_, count_);
    const auto part = [&](Span whole) {
      return whole.begin + (whole.size > call.bytes() ? own_ * call.bytes() : 0);
    };
    Need(input.end() <= output.begin || output.end() <= input.begin || part(input) == part(output),
         kBadArgument, "the buffers overlap, but the call is not in place");
  }

  // The calls reach the stream later, once the ranks that they are the first to need have made
  // theirs.
  void Launch(std::vector<NcclCall> calls, StreamPtr stream) {
    std::vector<std::pair<int, Topic>> awaited;
    for (const NcclCall& call : calls) {
      if (!connected_.emplace(call.kind, call.is_collective() ? 0 : call.peer).second) continue;
      if (call.is_collective()) {
        for (int peer = 0; peer < count_; ++peer) {
          mesh_->Post(peer, Topic::kConnectCollective, {});
          awaited.emplace_back(peer, Topic::kConnectCollective);
        }
      } else {
        const bool sends = call.kind == Kind::kSend;
        mesh_->Post(call.peer, sends ? Topic::kConnectSend : Topic::kConnectReceive, {});
        awaited.emplace_back(call.peer, sends ? Topic::kConnectReceive : Topic::kConnectSend);
      }
    }
    Continue([this, awaited, calls = std::move(calls), stream = std::move(stream)]() mutable {
      if (!awaited.empty()) mesh_->Exchange();
      for (; !awaited.empty(); awaited.pop_back()) {
        std::deque<Message>& inbox = mesh_->Inbox(awaited.back().first, awaited.back().second);
        if (inbox.empty()) return false;
        inbox.pop_front();
      }
      Enqueue(std::move(calls), *stream);
      return true;
    });
  }

  void Abort() {
    aborted_ = true;
    pending_ = nullptr;
  }

  // Waits for its kernels, and for every graph that holds one to be destroyed.
  void Close() {
    while (holders_.use_count() > 1) {
      Global<AddressSpace>().CloseAll();
      Global<Machine>().mutex.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      Global<Machine>().mutex.lock();
    }
    running_.reset();
    mesh_.reset();
  }

 private:
  void Continue(std::function<bool()> step) {
    pending_ = std::move(step);
    Global<Scheduler>().Pursue([self = shared_from_this()] {
      self->Step();
      return !self->pending_;
    });
  }

  void Step() {
    if (!pending_) return;
    bool done = true;
    if (const Result result = Noting([&] { done = pending_(); }); result != Result::kSuccess) {
      error_ = result;
    }
    if (done) pending_ = nullptr;
  }

  void Enqueue(std::vector<NcclCall> calls, Stream& stream) {
    Need(!stream.destroyed, kBadUsage, "the stream was destroyed while the call was in progress");
    const auto start = [this, calls = std::move(calls)] {
      if (!aborted_) running_.emplace(calls, *mesh_, own_, count_, device_);
    };
    const auto has_ended = [self = shared_from_this(), holders = holders_] {
      return self->HasKernelEnded();
    };
    Global<Scheduler>().Enqueue(stream, {.action = start, .has_ended = has_ended, .chain = chain_});
    ++Global<Machine>().launches;
  }

  // After an error it spins until it is aborted.
  bool HasKernelEnded() {
    if (aborted_) return true;
    try {
      return error_ == Result::kSuccess && running_.value().Advance();
    } catch (const Refusal& refusal) {
      error_ = Noting([&] { throw refusal; });
      return false;
    }
  }

  int own_, count_;
  int device_ = DeviceForNewHandle();
  std::optional<Mesh> mesh_;
  std::function<bool()> pending_;
  Result error_ = Result::kSuccess;
  bool aborted_ = false;
  std::set<std::pair<Kind, int>> connected_;
  // Its kernels run one at a time, whatever their streams.
  std::shared_ptr<OperationPtr> chain_ = std::make_shared<OperationPtr>();
  std::optional<NcclKernel> running_;
  std::shared_ptr<int> holders_ = std::make_shared<int>();
};

using Communicators = HandleTable<Comm*, std::shared_ptr<Communicator>>;

const std::shared_ptr<Communicator>& CommunicatorOf(Comm* handle) {
  Need(Global<Communicators>().Holds(handle), kBadArgument, "no such communicator");
  return Global<Communicators>().Get(handle);
}

// A thread's.
struct OpenGroup {
  struct Batch {
    std::vector<NcclCall> calls;
    StreamPtr stream;
  };

  int depth = 0;
  Result error = Result::kSuccess;
  std::map<Comm*, Batch> batches;
};

thread_local OpenGroup open_group;

const char* GetErrorString(Result result) {
  constexpr std::array kTexts = {"success",        "an error of CUDA's", "an error of the system's",
                                 "a bug",          "a bad argument",     "bad usage",
                                 "a rank's error", "in progress"};
  return kTexts.at(static_cast<size_t>(result));
}

const char* GetLastError(Comm* /*communicator*/) {
  const std::scoped_lock lock(Global<Machine>().mutex);
  return Global<LastNcclError>().latest;
}

Result GetUniqueId(UniqueId* id) {
  return Locked([&] {
    std::random_device random;
    NotNull(id, kBadArgument, "the id") = {};
    const std::string name = absl::StrCat(kIdPrefix, random(), ".", random(), ".", random());
    name.copy(id->bytes.data(), name.size());
  });
}

Result CommInitRankConfig(Comm** handle, int count, UniqueId id, int rank, Config* config) {
  const Result result = Locked([&] {
    NotNull(handle, kBadArgument, "the communicator") = nullptr;
    Need(config != nullptr && config->magic == Config().magic && config->blocking == 0,
         kBadArgument, "the simulator has only non-blocking communicators");
    Need(open_group.depth == 0, kBadUsage, "the simulator creates no communicator in a group");
    Need(rank >= 0 && rank < count, kBadArgument, "there is no rank ", rank, " of ", count);
    id.bytes.back() = 0;
    const std::string name = id.bytes.data();
    Need(name.starts_with(kIdPrefix), kBadArgument, "the id is not from ncclGetUniqueId");
    const auto communicator = std::make_shared<Communicator>(name, rank, count);
    communicator->Join();
    *handle = Global<Communicators>().Add(communicator);
  });
  return result == Result::kSuccess ? Result::kInProgress : result;
}

Result CommGetAsyncError(Comm* handle, Result* state) {
  return Locked(
      [&] { NotNull(state, kBadArgument, "the state") = CommunicatorOf(handle)->State(); });
}

Result CommDestroy(Comm* handle) {
  return Locked([&] {
    CommunicatorOf(handle)->RequireIdle();
    Global<Communicators>().Take(handle)->Close();
  });
}

Result CommAbort(Comm* handle) {
  return Locked([&] {
    CommunicatorOf(handle)->Abort();
    Global<Communicators>().Take(handle)->Close();
  });
}

Result GroupStart() {
  ++open_group.depth;
  return Result::kSuccess;
}

Result GroupEnd() {
  bool launched = false;
  const Result result = Locked([&] {
    Need(open_group.depth > 0, kBadUsage, "no group is open");
    if (--open_group.depth > 0) return;
    OpenGroup group = std::exchange(open_group, {});
    Need(group.error == Result::kSuccess, static_cast<int>(group.error),
         Global<LastNcclError>().latest);
    for (auto& [handle, batch] : group.batches) {
      CommunicatorOf(handle)->Launch(std::move(batch.calls), batch.stream);
      launched = true;
    }
  });
  return result == Result::kSuccess && launched ? Result::kInProgress : result;
}

// A call outside a group is a group of its own.
Result Add(const NcclCall& call, Comm* handle, cudaStream_t stream_handle) {
  GroupStart();
  const Result result = Locked([&] {
    FailIfAsked(Call::kLibrary);
    const StreamPtr stream = Global<Scheduler>().GetStream(stream_handle);
    CommunicatorOf(handle)->RequireValid(call, *stream);
    if (call.is_collective() && call.count == 0) return;
    OpenGroup::Batch& batch = open_group.batches[handle];
    Need(batch.stream == nullptr || batch.stream == stream, kBadUsage,
         "the simulator gives a communicator one stream in a group");
    batch.stream = stream;
    batch.calls.push_back(call);
  });
  if (result != Result::kSuccess) open_group.error = result;
  const Result ending = GroupEnd();
  return result == Result::kSuccess ? ending : result;
}

Result AllReduce(const void* send, void* receive, size_t count, Type type, Operator op,
                 Comm* handle, cudaStream_t stream) {
  return Add({Kind::kAllReduce, send, receive, count, type, op}, handle, stream);
}

Result Reduce(const void* send, void* receive, size_t count, Type type, Operator op, int root,
              Comm* handle, cudaStream_t stream) {
  return Add({Kind::kReduce, send, receive, count, type, op, root}, handle, stream);
}

Result ReduceScatter(const void* send, void* receive, size_t count, Type type, Operator op,
                     Comm* handle, cudaStream_t stream) {
  return Add({Kind::kReduceScatter, send, receive, count, type, op}, handle, stream);
}

Result AllGather(const void* send, void* receive, size_t count, Type type, Comm* handle,
                 cudaStream_t stream) {
  return Add({Kind::kAllGather, send, receive, count, type}, handle, stream);
}

Result Broadcast(const void* send, void* receive, size_t count, Type type, int root, Comm* handle,
                 cudaStream_t stream) {
  return Add({Kind::kBroadcast, send, receive, count, type, {}, root}, handle, stream);
}

Result Send(const void* data, size_t count, Type type, int peer, Comm* handle,
            cudaStream_t stream) {
  return Add({Kind::kSend, data, nullptr, count, type, {}, peer}, handle, stream);
}

Result Recv(void* data, size_t count, Type type, int peer, Comm* handle, cudaStream_t stream) {
  return Add({Kind::kReceive, nullptr, data, count, type, {}, peer}, handle, stream);
}

}  // namespace
}  // namespace nccl_api

const cuda::nccl::Functions& NcclFunctions() {
#define SIM_NCCL(name, ...) nccl_api::name,
  static constexpr cuda::nccl::Functions kFunctions = {OPZ_NCCL_FUNCTIONS(SIM_NCCL)};
#undef SIM_NCCL
  return kFunctions;
}

}  // namespace opzero::cuda_sim
