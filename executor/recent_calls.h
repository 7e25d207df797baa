// Lets a stateless operator skip its rule and its body when a thread calls it again with equal
// arguments at other addresses. For a small tensor, recording is most of a call's cost.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "executor/bound_plan.h"
#include "executor/planner/overlap.h"
#include "opdev/operator.h"
#include "opdev/recording/recorder.h"

namespace opzero {

struct RecentCall {
  // Larger recordings are not kept, which bounds a thread's memory.
  static constexpr size_t kMaxNodes = 64;
  static constexpr size_t kMaxWords = 512;

  std::vector<int64_t> key;  // Empty if it holds nothing.
  Graph graph;
  std::vector<Recorder::RecordedOp> recorded_ops;
  std::vector<int32_t> argument_of_memory;  // -1 for a block of workspace.
  std::vector<Overlap> overlaps;
  std::shared_ptr<const BoundPlan> plan;
};

// Sets `key` to all that the call's recording can depend on, and returns the calling thread's entry
// that would hold it. Calls that differ only in numbers share an entry, so a changing scalar
// overwrites one rather than filling them all.
RecentCall& EntryForCall(const op::OperatorInfo& info, std::span<void* const> arguments,
                         std::vector<int64_t>& key);

}  // namespace opzero
