#include "backends/cuda/collectives/link.h"

#include <thread>
#include <tuple>

#include "backends/cuda/collectives/translation.h"

namespace opzero::cuda {
namespace {

// The ranks of a direction's communicator.
constexpr int kSender = 0;
constexpr int kReceiver = 1;

}  // namespace

void Link::Open() {
  if (stage_ != Stage::kUnopened) return;
  sends_ = NewSideStream(device_);
  greeting_ = NewSideStream(device_);
  branch_ = NewSideStream(device_);
  outward_.Open(outward_id_, kSender, 2);
  inward_.Open(inward_id_, kReceiver, 2);
  stage_ = Stage::kOpening;
}

// NCCL's first send and receive wait for each other on the host. After a byte, none does.
void Link::Greet() {
  std::byte* bytes = watch_.LendForGood(2);
  Send(bytes, 1, sends_.get());
  Receive(bytes + 1, 1, greeting_.get());
}

bool Link::AreBothReady() const {
  const bool can_send = outward_.IsReady();
  return inward_.IsReady() && can_send;
}

void Link::Post(const collectives::Call& send, cudaStream_t stream) {
  Watch::Entry& entry = watch_.Add({&send, 1}, /*captured=*/false);
  std::byte* data = watch_.Lend(entry, BytesOf(send));
  Check(cudaMemcpyAsync(data, send.send, BytesOf(send), cudaMemcpyDefault, stream),
        "cudaMemcpyAsync");
  posted_.push_back({&entry, data, EventAtEndOf(stream, device_), collectives::Clock::now()});
  Advance();
}

bool Link::Advance() {
  if (stage_ == Stage::kUnopened || !AreBothReady()) return false;
  if (stage_ == Stage::kOpening) {
    stage_ = Stage::kOpen;
    Greet();
    if (!AreBothReady()) return false;
  }
  for (; !posted_.empty(); posted_.pop_front()) {
    const Posted& next = posted_.front();
    Check(cudaStreamWaitEvent(sends_.get(), next.copied.get(), 0), "cudaStreamWaitEvent");
    watch_.Begin(*next.entry, sends_.get());
    Send(next.data, BytesOf(next.entry->calls.front()), sends_.get());
    // It is connected, so this waits only for a thread of NCCL's to launch.
    while (!outward_.IsReady()) std::this_thread::yield();
    // The caller's stream has gone on, and its fault word may have gone.
    watch_.End(*next.entry, sends_.get(), {});
  }
  return true;
}

void Link::CheckOnPosted() {
  if (Advance() || posted_.empty()) return;
  const std::vector<collectives::Call> calls = posted_.front().entry->calls;
  watch_.CheckOn(calls, posted_.front().at, [&] { return Advance(); });
}

void Link::Send(const void* data, size_t bytes, cudaStream_t stream) const {
  outward_.Group([&](nccl::Comm* handle) {
    CheckNccl(Nccl().Send(data, bytes, nccl::Type::kUInt8, kReceiver, handle, stream), "ncclSend");
  });
}

void Link::Receive(void* data, size_t bytes, cudaStream_t stream) const {
  inward_.Group([&](nccl::Comm* handle) {
    CheckNccl(Nccl().Recv(data, bytes, nccl::Type::kUInt8, kSender, handle, stream), "ncclRecv");
  });
}

void Link::Close(bool abort, const std::shared_ptr<const void>& used,
                 std::vector<std::future<void>>& closing) {
  if (sends_ == nullptr) return;
  // A thread of NCCL's may be about to launch in these streams.
  using Kept = std::tuple<std::shared_ptr<const void>, OwnedStream, OwnedStream, OwnedStream>;
  const auto kept =
      std::make_shared<Kept>(used, std::move(sends_), std::move(greeting_), std::move(branch_));
  closing.push_back(outward_.Close(abort, kept));
  closing.push_back(inward_.Close(abort, kept));
}

}  // namespace opzero::cuda
