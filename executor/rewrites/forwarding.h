// Lets merged calls pass a value on without the trip through a caller's tensor, and drops the
// stores that a later call overwrites. That depends on addresses, so rebinding does it again.
#pragma once

#include <span>
#include <vector>

#include "opdev/recording/recorder.h"

namespace opzero {

struct Recording {
  Graph graph;
  std::vector<Recorder::RecordedOp> ops;
};

// The result numbers its memories and scalars as `calls` does.
Recording ForwardStores(const Recording& calls);

// Moves each op's range to where its nodes went. `starts` has an entry past the last node too.
void AppendMovedOps(std::span<const Recorder::RecordedOp> ops, std::span<const Value> starts,
                    std::vector<Recorder::RecordedOp>& moved);

}  // namespace opzero
