// Where executors wait between calls, and the handles that callers know them by.
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "executor/executor.h"
#include "opdev/process/per_thread.h"
#include "opdev/process/process_lock.h"

namespace opzero {
namespace {

// A handle is an executor's place in the table, below a count of that executor's uses.
constexpr uint64_t kMaxExecutors = uint64_t{1} << 22;
constexpr uint64_t kChunkSize = 1024;

struct Pooled : Executor {
  uint64_t last_handle = 0;
  std::atomic<uint64_t> live_handle = 0;  // 0 unless a caller has it.
  // Spares are a list through a pointer of their own, so that giving one back cannot fail.
  Pooled* next = nullptr;
};

// Entries never move or change, so readers take no lock.
std::array<Pooled**, kMaxExecutors / kChunkSize> chunks{};
std::atomic<uint64_t> table_size = 0;
Pooled* shared_spares = nullptr;  // Those that no thread has at hand.

Pooled*& EntryAt(uint64_t place) { return chunks[place / kChunkSize][place % kChunkSize]; }

void Share(Pooled* spare) {
  const auto lock = LockProcessTables();
  spare->next = std::exchange(shared_spares, spare);
}

struct ThreadSpares {
  static constexpr int kMaxCount = 16;

  ThreadSpares() = default;
  ThreadSpares(const ThreadSpares&) = delete;
  ThreadSpares& operator=(const ThreadSpares&) = delete;
  ~ThreadSpares() {
    while (first != nullptr) Share(std::exchange(first, first->next));
  }

  Pooled* first = nullptr;
  int count = 0;
};

Pooled* TakeSpare() {
  if (ThreadSpares& own = PerThread<ThreadSpares>(); own.first != nullptr) {
    --own.count;
    return std::exchange(own.first, own.first->next);
  }
  const auto lock = LockProcessTables();
  if (shared_spares != nullptr) return std::exchange(shared_spares, shared_spares->next);
  const uint64_t place = table_size;
  if (place == kMaxExecutors) {
    op::FailWith(ACL_ERROR_STORAGE_OVER_LIMIT, "all ", place, " executors are in use");
  }
  Pooled**& chunk = chunks[place / kChunkSize];
  if (chunk == nullptr) chunk = new Pooled*[kChunkSize];
  Pooled* added = EntryAt(place) = new Pooled;
  added->last_handle = place;
  ++table_size;
  return added;
}

}  // namespace

Executor::Owner Executor::Acquire(const char* name) {
  Owner executor(TakeSpare());
  executor->name_ = name;
  return executor;
}

aclOpExecutor* Executor::HandOver(Owner executor) noexcept {
  // No address has this bit, and it keeps the handle from being null when the count wraps.
  constexpr uint64_t kMark = uint64_t{1} << 63;
  auto& pooled = static_cast<Pooled&>(*executor.release());
  pooled.last_handle = (pooled.last_handle + kMaxExecutors) | kMark;
  pooled.live_handle.store(pooled.last_handle, std::memory_order_release);
  return std::bit_cast<aclOpExecutor*>(pooled.last_handle);
}

Executor& Executor::Of(const aclOpExecutor* handle) {
  op::Require(handle != nullptr, "executor is null");
  const auto bits = std::bit_cast<uint64_t>(handle);
  const uint64_t place = bits % kMaxExecutors;
  op::Require(place < table_size && EntryAt(place)->live_handle == bits,
              "executor has already been launched or destroyed");
  return *EntryAt(place);
}

void Executor::Recycle::operator()(Executor* executor) const noexcept {
  auto* spare = static_cast<Pooled*>(executor);
  spare->live_handle.store(0, std::memory_order_relaxed);
  executor->Reset();
  if (ThreadSpares& own = PerThread<ThreadSpares>(); own.count < ThreadSpares::kMaxCount) {
    ++own.count;
    spare->next = std::exchange(own.first, spare);
  } else {
    Share(spare);
  }
}

}  // namespace opzero
