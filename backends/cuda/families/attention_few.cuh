// Attention for decoding. A block takes all the rows of one head of keys, so that each key and
// value goes from memory to registers once. Scores have a thread for each key, the softmax a warp
// for each row, and values a thread for each run of their elements.
#pragma once

#include "opzero/attention.cuh"

constexpr int kValueRun = 8;
static_assert(kFewQueryRows * kWarpSize == kBlockThreads && kValueRun <= kFewQueryRows);

struct FewRowsMemory {
  Quad queries[kFewQueryRows][kLargestHead / 4];
  float weights[kFewQueryRows * kBlockThreads];
  int64_t value_starts[kBlockThreads];  // For a hidden key 0, which may be loaded but not used.
  bool visible[kBlockThreads];
  BiasRow bias_rows[kFewQueryRows];
  KeyRange window;
  float factors[kFewQueryRows], maxima[kFewQueryRows], totals[kFewQueryRows];
};

// A thread asks for this much before it uses any, or memory would wait for it.
constexpr int kBytesInFlight = 64;

__forceinline__ void AddRunProducts(float (&products)[kFewQueryRows],
                                    const float (&run)[kProductRun], int at,
                                    const FewRowsMemory& shared, int rows) {
#pragma unroll
  for (int row = 0; row < kFewQueryRows; ++row) {
    if (row >= rows) break;
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kProductRun; i += 4) {
      const Quad query = shared.queries[row][(at + i) / 4];
#pragma unroll
      for (int j = 0; j < 4; ++j) sum = fmaf(query.of[j], run[i + j], sum);
    }
    products[row] += sum;
  }
}

template <typename T>
__forceinline__ void MultiplyKey(float (&products)[kFewQueryRows], const AttentionArguments& p,
                                 const T* key, const FewRowsMemory& shared, int rows) {
  constexpr int kAtOnce = kBytesInFlight / sizeof(T);
  float run[kProductRun];
  int at = 0;
  for (; p.whole_runs && at + kAtOnce <= p.key_size; at += kAtOnce) {
    T elements[kAtOnce];
    LoadVector<kAtOnce>(elements, key + at);
#pragma unroll
    for (int first = 0; first < kAtOnce; first += kProductRun) {
#pragma unroll
      for (int i = 0; i < kProductRun; ++i) run[i] = Cast<float>(elements[first + i]);
      AddRunProducts(products, run, at + first, shared, rows);
    }
  }
  for (; at < p.key_size; at += kProductRun) {
    LoadRun(run, key + at * p.key.element, p.key.element, p.key_size - at);
    AddRunProducts(products, run, at, shared, rows);
  }
}

using ValueSums = float[kFewQueryRows][kValueRun];

__forceinline__ void AddWeightedRun(ValueSums& sums, const float (&run)[kValueRun], int key,
                                    const FewRowsMemory& shared, int rows) {
#pragma unroll
  for (int row = 0; row < kFewQueryRows; ++row) {
    if (row >= rows) break;
    const float weight = shared.weights[row * kBlockThreads + key];
#pragma unroll
    for (int i = 0; i < kValueRun; ++i) sums[row][i] = fmaf(weight, run[i], sums[row][i]);
  }
}

// Adds the run at `element` of one in every `step` of the block's values, from `key` on.
template <typename T>
__forceinline__ void AddValues(ValueSums& sums, const AttentionArguments& p, int element, int key,
                               int step, const FewRowsMemory& shared, int rows) {
  constexpr int kAtOnce = kBytesInFlight / sizeof(T) / kValueRun;
  const T* values = static_cast<const T*>(p.value.address) + element * p.value.element;
  float run[kValueRun];
  for (; p.whole_runs && key + (kAtOnce - 1) * step < kBlockThreads; key += kAtOnce * step) {
    T elements[kAtOnce][kValueRun];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      LoadVector<kValueRun>(elements[i], values + shared.value_starts[key + i * step]);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (!shared.visible[key + i * step]) continue;
#pragma unroll
      for (int j = 0; j < kValueRun; ++j) run[j] = Cast<float>(elements[i][j]);
      AddWeightedRun(sums, run, key + i * step, shared, rows);
    }
  }
  for (; key < kBlockThreads; key += step) {
    if (!shared.visible[key]) continue;
    LoadRun(run, values + shared.value_starts[key], p.value.element, p.value_size - element);
    AddWeightedRun(sums, run, key, shared, rows);
  }
}

// A warp turns its row's scores into weights, and leaves the factor for the earlier sums.
__forceinline__ void Soften(FewRowsMemory& shared, int row) {
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  float* scores = &shared.weights[row * kBlockThreads];
  float maximum = lane == 0 ? shared.maxima[row] : kLowestMaximum;
  for (int i = lane; i < kBlockThreads; i += kWarpSize) maximum = fmaxf(maximum, scores[i]);
  for (int bit = 1; bit < kWarpSize; bit *= 2) maximum = fmaxf(maximum, ShuffleXor(maximum, bit));
  float added = 0;
  for (int i = lane; i < kBlockThreads; i += kWarpSize) {
    scores[i] = expf(scores[i] - maximum);
    added += scores[i];
  }
  for (int bit = 1; bit < kWarpSize; bit *= 2) added += ShuffleXor(added, bit);
  if (lane != 0) return;
  shared.factors[row] = expf(shared.maxima[row] - maximum);
  shared.maxima[row] = maximum;
  shared.totals[row] = fmaf(shared.totals[row], shared.factors[row], added);
}

template <typename T>
__forceinline__ void AttendFew(const AttentionArguments& p) {
  if (IsAnswered(p)) return;
  if (p.merges) return MergeParts<T>(p);
  __shared__ FewRowsMemory shared;
  const int thread = static_cast<int>(threadIdx.x);
  const int warp = thread / kWarpSize;
  const int64_t batch = Divide(blockIdx.x, p.kv_heads).quotient;
  const int rows = static_cast<int>(RowsOfBatch(p, batch));
  if (rows == 0) return;
  const int64_t first_row = blockIdx.x * static_cast<int64_t>(p.rows.value);

  if (thread == 0) shared.window = KeysSeenBy(p, batch, 0, p.queries);
  if (warp < rows) {
    const T* query =
        static_cast<const T*>(p.query.address) + QueryRow(p, first_row + warp).In(p.query);
    for (int i = thread % kWarpSize; i / kProductRun * kProductRun < p.key_size; i += kWarpSize) {
      shared.queries[warp][i / 4].of[i % 4] =
          i < p.key_size ? Cast<float>(query[i * p.query.element]) : 0.0F;
    }
    if (thread % kWarpSize == 0) {
      shared.bias_rows[warp] = BiasRowOf(p, first_row + warp);
      shared.maxima[warp] = kLowestMaximum;
      shared.totals[warp] = 0;
    }
  }
  BlockBarrier();

  // A team of threads spans a value, and the teams take the keys in turn.
  int team_size = 1;
  while (team_size * kValueRun < p.value_size) team_size *= 2;
  const int teams = kBlockThreads / team_size;
  const int element = thread % team_size * kValueRun;

  ValueSums sums = {};
  for (int64_t first = shared.window.begin + int64_t{blockIdx.y} * kBlockThreads;
       first < shared.window.end; first += p.parts * kBlockThreads) {
    BlockBarrier();
    // The biases wait where the scores will be, to save registers.
    bool visible = false;
#pragma unroll 1
    for (int row = 0; row < rows; ++row) {
      const float bias = BiasAt(p, shared.bias_rows[row], first + thread);
      shared.weights[row * kBlockThreads + thread] = bias;
      visible |= bias != HiddenScore();
    }
    if (BlockCount(visible) == 0) continue;

    const KeyPlace key = PlaceOfKey(p, blockIdx.x, first + thread, visible);
    shared.visible[thread] = key.readable;
    shared.value_starts[thread] = key.readable ? key.In(p.value) : 0;
    float products[kFewQueryRows] = {};
    if (key.readable) {
      MultiplyKey(products, p, static_cast<const T*>(p.key.address) + key.In(p.key), shared, rows);
    }
#pragma unroll
    for (int row = 0; row < kFewQueryRows; ++row) {
      if (row >= rows) break;
      float& score = shared.weights[row * kBlockThreads + thread];
      score = Score(p, products[row], score);
    }
    BlockBarrier();
    if (warp < rows) Soften(shared, warp);
    BlockBarrier();

#pragma unroll
    for (int row = 0; row < kFewQueryRows; ++row) {
      if (row >= rows) break;
      const float factor = shared.factors[row];
#pragma unroll
      for (float& sum : sums[row]) sum *= factor;
    }
    if (element < p.value_size)
      AddValues<T>(sums, p, element, thread / team_size, teams, shared, rows);
  }

  // The teams' sums meet where the weights were, a row at a time.
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    BlockBarrier();
#pragma unroll
    for (int i = 0; i < kValueRun; ++i) {
      shared.weights[thread * kValueRun + i] = sums[0][i];
      // Registers cannot be indexed by the row, so the next one moves up.
#pragma unroll
      for (int next = 1; next < kFewQueryRows; ++next) sums[next - 1][i] = sums[next][i];
    }
    BlockBarrier();
    for (int at = thread; at < p.value_size; at += kBlockThreads) {
      RowSum result = {shared.maxima[row], shared.totals[row], 0};
      for (int team = 0; team < teams; ++team) {
        result.sum += shared.weights[team * team_size * kValueRun + at];
      }
      Emit<T>(p, QueryRow(p, first_row + row), at, result);
    }
  }
}
