#include "tests/cuda_sim/shared_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/cuda_sim/grid.h"

namespace opzero::cuda_sim {

const char* NameOf(Access access) { return access == Access::kRead ? "a read" : "a write"; }

void SharedMemory::BeginKernel(const Module& module) {
  span_ = module.shared();
  arrays_.clear();
  for (const Span array : module.shared_arrays()) arrays_.push_back({array});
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
  return visit.time == position.now && visit.thread != position.thread;
}

void SharedMemory::ReportRace(Span array, uintptr_t address, Access access, Access earlier_access,
                              Visit earlier) {
  Fault(cudaErrorLaunchFailure, "a race at offset ", address - array.begin,
        " of a shared array of ", array.size, " bytes: no barrier between ", NameOf(earlier_access),
        " by thread ", uint64_t{earlier.thread}, " and ", NameOf(access));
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

void SharedMemory::Refine(Array& array, size_t grain) {
  History* histories = &history_[array.span.begin - span_.begin];
  for (size_t at = 0; at < array.span.size; at += grain) {
    histories[at] = histories[at & ~(array.grain - 1)];
  }
  array.grain = grain;
}

void SharedMemory::Check(uintptr_t address, size_t bytes, Access access) {
  const auto array = std::ranges::find_if(
      arrays_, [&](const Array& candidate) { return candidate.span.Holds(address, bytes); });
  if (array == arrays_.end()) {
    Fault(cudaErrorIllegalAddress, NameOf(access), " of ", bytes, " bytes outside a shared array");
  }
  if (!array->used) Use(*array);
  const size_t grain =
      size_t{1} << std::countr_zero((address - array->span.begin) | bytes | array->grain);
  if (grain < array->grain) Refine(*array, grain);

  const Visit visit = {position.now, position.thread};
  for (size_t at = 0; at < bytes; at += grain) {
    History& history = history_[address - span_.begin + at];
    for (const Access kind : {Access::kRead, Access::kWrite}) {
      auto& [first, other] = history[static_cast<size_t>(kind)];
      // Accesses of one kind pass, even writes, since many threads may set one flag.
      if (kind == access) {
        (IsConcurrent(first) ? other : first) = visit;
      } else if (IsConcurrent(first) || IsConcurrent(other)) {
        ReportRace(array->span, address, access, kind, IsConcurrent(first) ? first : other);
      }
    }
  }
}

}  // namespace opzero::cuda_sim
