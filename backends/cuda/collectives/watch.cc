#include "backends/cuda/collectives/watch.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "absl/base/no_destructor.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

using collectives::Call;
using collectives::Clock;

constexpr uint32_t kEnded = 2;

struct Mark {
  uint32_t* marks;
  const uint32_t* failed;
  uint32_t* fault;
  uint32_t code;
};

constexpr const char* kMarkText = R"(#include "opzero/prelude.cuh"

struct Mark {
  uint32_t* marks;
  const uint32_t* failed;
  uint32_t* fault;
  uint32_t code;
};

extern "C" __global__ void mark(const __grid_constant__ Mark p) {
  if (p.fault != nullptr && *p.failed != 0) *p.fault = p.code;
  *p.marks += 1;
}
)";

// Never unpinned, since a graph or a stream may reach a mark after its communicator has gone.
class WordPool {
 public:
  static WordPool& OfProcess() {
    static absl::NoDestructor<WordPool> pool;
    return *pool;
  }

  uint32_t* Take() {
    constexpr size_t kWordsPerBlock = 1024;
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      void* block = nullptr;
      Check(cudaHostAlloc(&block, kWordsPerBlock * sizeof(uint32_t),
                          cudaHostAllocPortable | cudaHostAllocMapped),
            "cudaHostAlloc");
      for (size_t i = 0; i < kWordsPerBlock; ++i)
        idle_.push_back(static_cast<uint32_t*>(block) + i);
    }
    uint32_t* word = idle_.back();
    idle_.pop_back();
    *word = 0;
    return word;
  }

  void Return(uint32_t* word) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(word);
  }

 private:
  std::mutex mutex_;
  std::vector<uint32_t*> idle_;
};

uint32_t MarksOf(const Watch::Entry& entry) { return std::atomic_ref(*entry.marks); }

}  // namespace

Watch::Watch(const collectives::Ranks& ranks, int device)
    : ranks_(ranks),
      device_(device),
      mark_(DeviceKernel::Load({.entry = "mark", .text = kMarkText})),
      failed_(WordPool::OfProcess().Take()),
      scratch_(std::make_shared<ScratchPool>(device)) {}

Watch::Entry& Watch::Add(std::span<const Call> calls, bool captured) {
  while (!queued_.empty() && MarksOf(queued_.front()) == kEnded) Retire(queued_.begin());
  return (captured ? captured_ : queued_)
      .emplace_back(Entry{{calls.begin(), calls.end()}, captured, WordPool::OfProcess().Take()});
}

std::byte* Watch::Lend(Entry& entry, size_t bytes) {
  return entry.loans.emplace_back(scratch_->Borrow(bytes, entry.captured)).address;
}

void Watch::Begin(const Entry& entry, cudaStream_t stream) const {
  const Mark mark = {entry.marks};
  mark_.Launch({}, &mark, stream);
}

void Watch::End(Entry& entry, cudaStream_t stream, FaultReport report) const {
  const Mark mark = {entry.marks, failed_, report.word, report.code};
  mark_.Launch({}, &mark, stream);
  if (!entry.captured) entry.end = EventAtEndOf(stream, device_);
}

void Watch::Retire(std::list<Entry>::iterator entry) {
  for (const ScratchPool::Loan loan : entry->loans) scratch_->Return(loan);
  WordPool::OfProcess().Return(entry->marks);
  queued_.erase(entry);
}

void Watch::Poll() {
  const auto check = [&](Entry& entry) {
    const uint32_t marks = MarksOf(entry);
    if (std::exchange(entry.marks_seen, marks) != marks) entry.seen_at = Clock::now();
    if (marks % 2 == 0) return;
    CheckOn(entry.calls, entry.seen_at, [&] { return MarksOf(entry) != marks; });
  };
  for (auto next = queued_.begin(); next != queued_.end();) {
    const auto entry = next++;
    check(*entry);
    if (entry->marks_seen == kEnded) Retire(entry);
  }
  std::ranges::for_each(captured_, check);
}

void Watch::CheckOn(std::span<const Call> calls, Clock::time_point start,
                    absl::FunctionRef<bool()> have_ended) const {
  constexpr std::chrono::milliseconds kGrace(500);
  try {
    for (const Call& call : calls) ranks_.CheckOn(call, start);
  } catch (const op::Error&) {
    for (const Clock::time_point limit = Clock::now() + kGrace;;) {
      const bool is_late = Clock::now() > limit;
      if (have_ended()) return;
      if (is_late) throw;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

bool Watch::HaveAllEnded() const {
  const auto has_ended = [](const Entry& entry) {
    return entry.end != nullptr && IsDone(cudaEventQuery(entry.end.get()), "cudaEventQuery");
  };
  const auto is_replaying = [](const Entry& entry) { return MarksOf(entry) % 2 != 0; };
  return std::ranges::all_of(queued_, has_ended) && std::ranges::none_of(captured_, is_replaying);
}

void Watch::Fail() const { std::atomic_ref(*failed_).store(1); }

}  // namespace opzero::cuda
