// Plans are shared by the process and keyed by sketch. Bound plans are each thread's own and keyed
// by the whole graph, so a warm call takes no lock. Both keys are compared in full.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "executor/bound_plan.h"
#include "executor/planner/overlap.h"

namespace opzero {

enum class CacheResult : uint8_t { kHit, kBoundAnew, kPlannedAnew };

inline const char* NameOf(CacheResult result) {
  constexpr const char* kNames[] = {"hit", "new shape", "miss"};
  return kNames[static_cast<int>(result)];
}

struct Prepared {
  std::shared_ptr<const BoundPlan> plan;
  CacheResult result;
};

Prepared Prepare(const Graph& graph, std::span<const Overlap> overlaps);

}  // namespace opzero
