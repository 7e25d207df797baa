#include "tests/cuda_sim/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "tests/cuda_sim/grid.h"

namespace opzero::cuda_sim {

const char* NameOf(Access access) {
  if (access == Access::kAtomic) return "an atomic";
  return access == Access::kRead ? "a read" : "a write";
}

void SharedMemory::BeginKernel(const Module& module) {
  span_ = module.shared();
  arrays_.clear();
  for (const Span array : module.shared_arrays()) arrays_.push_back({array, false});
  used_bytes_ = 0;
  history_.resize(std::max(history_.size(), span_.size));
}

void SharedMemory::BeginBlock() const {
  for (const Array& array : arrays_) {
    std::memset(PointerTo(array.span.begin), kDirtyByte, array.span.size);
  }
}

// Whether no barrier separates an earlier visit from the running thread.
bool SharedMemory::IsConcurrent(Visit visit) {
  if (visit.time < position.block_barrier_at || visit.thread == position.thread) return false;
  const unsigned warp = position.thread / kWarpSize;
  return visit.thread / kWarpSize != warp || visit.time >= position.warp_barrier_at[warp];
}

// A source may hold several kernels, so only the arrays that this one touches count.
void SharedMemory::Use(Array& array) {
  array.used = true;
  used_bytes_ += array.span.size;
  if (used_bytes_ > kMaxSharedBytes) {
    Fault(cudaErrorLaunchOutOfResources, used_bytes_,
          " bytes of shared memory, above the limit of ", kMaxSharedBytes);
  }
}

void SharedMemory::Check(uintptr_t address, size_t bytes, Access access) {
  const auto array = std::ranges::find_if(
      arrays_, [&](const Array& candidate) { return candidate.span.Holds(address, bytes); });
  if (array == arrays_.end()) {
    Fault(cudaErrorIllegalAddress, NameOf(access), " of ", bytes, " bytes outside a shared array");
  }
  if (!array->used) Use(*array);

  const auto require_barrier_after = [&](Visit earlier, Access kind) {
    if (!IsConcurrent(earlier)) return;
    Fault(cudaErrorLaunchFailure, "a race at offset ", address - array->span.begin,
          " of a shared array of ", array->span.size, " bytes: no barrier between ", NameOf(kind),
          " by thread ", unsigned{static_cast<uint16_t>(earlier.thread)}, " and ", NameOf(access));
  };
  const Visit visit = {position.now, position.thread, access == Access::kAtomic};
  for (History& history : std::span(history_).subspan(address - span_.begin, bytes)) {
    // Two plain writes pass, since many threads may set one flag. So do two atomics.
    const Access last_write = history.write.atomic != 0 ? Access::kAtomic : Access::kWrite;
    if (access != last_write) require_barrier_after(history.write, last_write);
    if (access == Access::kRead) {
      (IsConcurrent(history.first_read) ? history.other_read : history.first_read) = visit;
    } else {
      require_barrier_after(history.first_read, Access::kRead);
      require_barrier_after(history.other_read, Access::kRead);
      history.write = visit;
    }
  }
}

}  // namespace opzero::cuda_sim
