// The online softmax: one block of keys at a time, against the largest score so far.
#pragma once

#include <cstdint>

#include "backends/host/matrices/matrix.h"

namespace opzero::host {

inline constexpr int64_t kKeyBlock = 64;
inline constexpr int64_t kKeysPerDraw = 4;

// Turns products into weights, exp(scale * product + bias - maximum), and brings what the earlier
// blocks left up to date with the new maxima.
struct SoftmaxStep {
  FloatRows scores;
  FloatRows bias;  // Its data may be null.
  FloatRows kept;  // Dropout's factors, which the totals do not see. Null but for step_columns.
  FloatRows sums;  // Of the weighted values.
  float* maxima;
  float* totals;  // Of the weights.
  float scale;
  int64_t queries;
  int64_t keys;
  int64_t value_size;
};

// The backward pass of one block. Each tile has a column for each query, up to a whole granule.
struct SoftmaxGradientStep {
  FloatRows weights;  // Products of queries and keys, which become weights after dropout.
  FloatRows slopes;   // The gradients of those weights, which become those of the products.
  FloatRows bias;     // The data of these two may be null.
  FloatRows kept;
  const float* maxima;
  const float* inverse_totals;
  const float* mean_slopes;  // Over all keys, by their weights.
  float scale;
  int64_t queries;
  int64_t keys;
};

// Fills a row of `kept` for each key, up to a multiple of kKeysPerDraw, with `factor` or 0.
struct DropoutStep {
  FloatRows kept;
  const uint64_t* rows;  // For each query, the Philox block of its key 0.
  uint64_t seed;
  uint64_t offset;
  uint32_t highest_kept;
  float factor;
  int64_t queries;    // Whole granules.
  int64_t first_key;  // A multiple of kKeysPerDraw.
  int64_t keys;
};

struct SoftmaxLoops {
  // Each tile has a row for each query.
  void (*step_rows)(const SoftmaxStep& step);
  // Each has a column for each query, up to a whole granule.
  void (*step_columns)(const SoftmaxStep& step);
  // A bit for each of kKeyBlock columns that is not minus infinity in every row.
  uint64_t (*visible_keys)(FloatRows bias, int64_t rows);
  // `seen` has a bit for each of kKeyBlock keys of each query, and the others' bias becomes minus
  // infinity. The second takes whole granules of queries, and writes 0 for the keys that they see.
  void (*hide_in_rows)(FloatRows bias, const uint64_t* seen, int64_t queries);
  void (*hide_in_columns)(FloatRows bias, const uint64_t* seen, int64_t queries);
  void (*step_gradient)(const SoftmaxGradientStep& step);
  void (*draw_kept)(const DropoutStep& step);
  // Up to a whole granule of columns. A row whose total is 0 becomes zeros.
  void (*divide_rows)(FloatRows sums, const float* totals, Extent extent);
};

SoftmaxLoops FindSoftmaxLoops();

}  // namespace opzero::host
