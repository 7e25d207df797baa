#include "runtime/collectives/communicator.h"

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "absl/strings/str_cat.h"
#include "opdev/backend/work.h"
#include "opdev/process/last_error.h"
#include "opdev/process/log.h"
#include "opdev/process/process_lock.h"
#include "runtime/collectives/agreement.h"
#include "runtime/devices.h"
#include "runtime/queues.h"

namespace opzero::collectives {
namespace {

class GroupWork final : public Work {
 public:
  GroupWork(std::shared_ptr<Communicator> communicator, std::vector<Call> group)
      : communicator_(std::move(communicator)), group_(std::move(group)) {}

  void Run(void* native_stream, uint32_t* fault) const override {
    communicator_->Run(group_, native_stream, fault);
  }
  std::unique_ptr<const Work> Keep() const override { return std::make_unique<GroupWork>(*this); }
  std::vector<const void*> Addresses() const override {
    std::vector<const void*> addresses;
    for (const Call& call : group_) addresses.insert(addresses.end(), {call.send, call.receive});
    return addresses;
  }

 private:
  std::shared_ptr<Communicator> communicator_;
  std::vector<Call> group_;
};

// Takes out a rank's sends to itself, with their receives.
std::vector<runtime::Transfer> TakeOwnTransfers(std::vector<Call>& group, int rank) {
  const auto is_own = [&](const Call& call) {
    return call.is_point_to_point() && call.peer == rank;
  };
  std::vector<const Call*> sends, receives;
  for (const Call& call : group) {
    if (is_own(call)) (call.kind == Kind::kSend ? sends : receives).push_back(&call);
  }
  const auto fit = [](const Call* a, const Call* b) {
    return a->count == b->count && a->dtype == b->dtype;
  };
  op::Require(std::ranges::equal(sends, receives, fit), "peer is ", rank,
              ", which is this rank, so each send needs a receive like it in the same batch");
  std::vector<runtime::Transfer> transfers;
  for (size_t i = 0; i < sends.size(); ++i) {
    const size_t bytes = sends[i]->count * op::SizeOf(sends[i]->dtype);
    if (bytes > 0)
      transfers.push_back({receives[i]->receive, bytes, sends[i]->send, bytes, bytes, 1});
  }
  std::erase_if(group, is_own);
  return transfers;
}

}  // namespace

Communicator::Communicator(const Invitation& invitation, int rank, int count)
    : rank_(rank),
      count_(count),
      device_(runtime::UseDevice()),
      fork_depth_(ForkDepth()),
      fault_code_(FaultCode("a collective failed; the log and HcclGetCommAsyncError say why")),
      name_(absl::StrCat("opzero_", absl::Hex(invitation.process), "_",
                         invitation.address.sin_port)) {
  const Settings settings = Settings::FromEnvironment();
  const Connect connect = ActiveEngine();
  if (connect == nullptr) return;
  engine_ = connect(membership_.emplace(invitation, rank, count, settings));
  membership_->NoteConnected();
  watchdog_ = std::jthread([this](const std::stop_token& stop) { Watch(stop); });
}

bool Communicator::is_of_this_process() const { return fork_depth_ == ForkDepth(); }

std::optional<op::Error> Communicator::failure() const {
  const std::scoped_lock lock(failure_mutex_);
  return failure_;
}

void Communicator::UnlessFailed(const auto& action) {
  if (const std::optional<op::Error> earlier = failure()) throw op::Error(*earlier);
  try {
    action();
  } catch (...) {
    const op::Error error = CurrentError(absl::StrCat("on rank ", rank_, " of ", count_));
    // A framework may show only a status, or learn of it too late.
    Log().error("a collective failed {}", error.what());
    {
      const std::scoped_lock lock(failure_mutex_);
      failure_ = error;
    }
    membership_->Interrupt();
    engine_.reset();
    throw op::Error(error);
  }
}

void Communicator::Watch(const std::stop_token& stop) try {
  thread_device = device_;
  std::mutex mutex;
  std::unique_lock asleep(mutex);
  std::condition_variable_any never;
  while (!never.wait_for(asleep, stop, std::chrono::milliseconds(100),
                         [&] { return stop.stop_requested(); })) {
    const std::unique_lock lock(engine_mutex_, std::try_to_lock);
    if (lock) UnlessFailed([&] { engine_->Poll(); });
  }
} catch (const op::Error& /*kept as the failure*/) {
  return;
}

void Communicator::CompareWithOthers(std::span<const Call> group) {
  for (const Call& call : group) {
    if (call.kind == Kind::kSend) membership_->Post(call.peer, Statement(call));
  }
  for (const Call& call : group) {
    if (call.kind == Kind::kReceive) {
      if (const auto sent = membership_->Await(call.peer)) RequireMatch(*sent, call, rank_);
    } else if (call.kind != Kind::kSend) {
      RequireAgreement(membership_->Gather(Statement(call)));
    }
  }
}

void Communicator::Submit(std::vector<Call> group, aclrtStream stream) {
  runtime::Queue& queue = runtime::QueueOf(stream);
  op::Require(queue.device() == device_, "the stream is on device ", queue.device(),
              ", but the communicator is on device ", device_);
  const std::vector<runtime::Transfer> own_transfers = TakeOwnTransfers(group, rank_);
  if (!membership_) return;
  {
    const std::scoped_lock lock(engine_mutex_);
    for (Call& call : group) call.number = call.is_point_to_point() ? 0 : ++collectives_;
    membership_->NoteIssued(collectives_);
    UnlessFailed([&] {
      if (membership_->checks_calls()) CompareWithOthers(group);
    });
  }
  for (const runtime::Transfer& transfer : own_transfers) queue.Copy(transfer);
  if (!group.empty()) queue.Run(GroupWork(shared_from_this(), std::move(group)));
}

void Communicator::Run(std::span<const Call> group, void* native_stream, uint32_t* fault) {
  const std::scoped_lock lock(engine_mutex_);
  UnlessFailed([&] { engine_->Run(group, native_stream, fault, fault_code_); });
}

void Communicator::Close() {
  if (!membership_) return;
  watchdog_ = {};
  std::unique_lock lock(engine_mutex_, std::try_to_lock);
  if (!lock) {
    membership_->Interrupt();
    lock.lock();
  }
  if (failure()) return;
  membership_->AnnounceLeaving();
  engine_.reset();
  membership_->Leave();
  const std::scoped_lock failure_lock(failure_mutex_);
  failure_.emplace(ACL_ERROR_RT_INVALID_HANDLE, "the communicator was destroyed");
}

}  // namespace opzero::collectives
