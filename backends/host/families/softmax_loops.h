// The online softmax: one block of keys at a time, against the largest score so far.
#pragma once

#include <cstdint>

#include "backends/host/matrices/matrix.h"

namespace opzero::host {

inline constexpr int64_t kKeyBlock = 64;

// Turns products into weights, exp(scale * product + bias - maximum), and brings what the earlier
// blocks left up to date with the new maxima.
struct SoftmaxStep {
  FloatRows scores;
  FloatRows bias;  // Its data may be null.
  FloatRows sums;  // Of the weighted values.
  float* maxima;
  float* totals;  // Of the weights.
  float scale;
  int64_t queries;
  int64_t keys;
  int64_t value_size;
};

struct SoftmaxLoops {
  // Each tile has a row for each query.
  void (*step_rows)(const SoftmaxStep& step);
  // Each has a column for each query, up to a whole granule.
  void (*step_columns)(const SoftmaxStep& step);
  // A bit for each of kKeyBlock columns that is not minus infinity in every row.
  uint64_t (*visible_keys)(FloatRows bias, int64_t rows);
};

SoftmaxLoops FindSoftmaxLoops();

}  // namespace opzero::host
