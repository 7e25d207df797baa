// Runs samples on the simulator, beside the plain evaluator.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/common/testing/elements.h"
#include "backends/cuda/fused/schedule.h"
#include "backends/cuda/testing/sample.h"

namespace opzero::cuda {

// Limits so low that a few thousand points are split, and make blocks go round again.
inline constexpr Tuning kCrampedTuning = {.max_blocks = 3,
                                          .busy_blocks = 16,
                                          .steps_before_split = 1,
                                          .steps_before_split_with_stores = 1,
                                          .longest_chain = 2};

struct RunOptions {
  Tuning tuning;
  // Operands lie this many elements past an aligned address.
  int misalignment = 0;
  // At 0, inputs include every special value and results must have the evaluator's bits. Otherwise
  // inputs lie in [0, 1), and each result may be off by this fraction.
  double tolerance = 0;
};

struct Outcome {
  std::vector<Bytes> buffers;  // By slot.
  uint32_t fault = 0;
  int launches = 0;
  uint64_t workspace = 0;
};

// Fails the test unless every buffer, with the gaps between its elements, ends up as the evaluator
// leaves it, whichever way round the threads run.
Outcome ExpectMatches(const Sample& sample, const RunOptions& options = {});

}  // namespace opzero::cuda
