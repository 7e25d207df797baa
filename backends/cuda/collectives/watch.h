// Knows which calls the device is at. A kernel before and one after them count in pinned memory,
// which unlike an event also shows a graph's replays.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "backends/cuda/collectives/scratch.h"
#include "backends/cuda/jit/device_kernel.h"
#include "opdev/backend/collectives.h"

namespace opzero::cuda {

// Where a stream learns that its calls have failed.
struct FaultReport {
  uint32_t* word = nullptr;
  uint32_t code = 0;
};

class Watch {
 public:
  // Calls that are queued together.
  struct Entry {
    std::vector<collectives::Call> calls;
    bool captured;
    uint32_t* marks;  // Odd while they are under way.
    std::vector<ScratchPool::Loan> loans;
    OwnedEvent end;
    uint32_t marks_seen = 0;
    collectives::Clock::time_point seen_at;
  };

  Watch(const collectives::Ranks& ranks, int device);

  // It lasts until the device has passed its End, or for good if it is captured.
  Entry& Add(std::span<const collectives::Call> calls, bool captured);
  std::byte* Lend(Entry& entry, size_t bytes);
  std::byte* LendForGood(size_t bytes) { return scratch_->Borrow(bytes, false).address; }
  void Begin(const Entry& entry, cudaStream_t stream) const;
  // The device makes the report, so its word need last only as long as for any kernel.
  void End(Entry& entry, cudaStream_t stream, FaultReport report) const;

  // Fails if Ranks::CheckOn does for any calls that are under way.
  void Poll();
  // Ranks::CheckOn, except that a rank which has done its part may leave just before ours ends.
  void CheckOn(std::span<const collectives::Call> calls, collectives::Clock::time_point start,
               absl::FunctionRef<bool()> have_ended) const;
  // A replay that has not begun is unknown.
  bool HaveAllEnded() const;
  bool has_captured() const { return !captured_.empty(); }
  // Every End that the device reaches from now on reports a fault.
  void Fail() const;

  // It must outlive the kernels that use it.
  std::shared_ptr<const void> TakeScratch() { return std::move(scratch_); }

 private:
  void Retire(std::list<Entry>::iterator entry);

  const collectives::Ranks& ranks_;
  int device_;
  DeviceKernel mark_;
  uint32_t* failed_;
  std::shared_ptr<ScratchPool> scratch_;
  std::list<Entry> queued_, captured_;
};

}  // namespace opzero::cuda
