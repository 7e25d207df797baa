// One thread makes all the updates of a destination, in order of position, so nothing is atomic.
#pragma once

#include "opzero/lines.cuh"

// Loads that a thread has in flight at once.
constexpr int kScatterBatch = 4;

template <typename T>
__forceinline__ T Combined(Combine combine, T old, T value) {
  if constexpr (kIsSame<T, Bool>) {
    return combine == Combine::kAdd ? Or(old, value) : And(old, value);
  } else {
    if constexpr (kIsFloat<T> || kIsInteger<T>) {
      if (combine >= Combine::kMax)
        return combine == Combine::kMax ? Max(old, value) : Min(old, value);
    }
    return combine == Combine::kAdd ? Add(old, value) : Mul(old, value);
  }
}

__forceinline__ int64_t IndexAt(const ScatterArguments& p, int64_t start, int64_t position) {
  return p.wide_indices ? At<int64_t>(p.index, start, position)
                        : At<int32_t>(p.index, start, position);
}

template <typename T, typename Source>
__forceinline__ T Widened(Source value) {
  if constexpr (kIsSame<T, Source>) {
    return value;
  } else {
    return Cast<T>(value);
  }
}

// Makes `index` a destination, or reports that it is none.
__forceinline__ bool Resolve(const ScatterArguments& p, int64_t& index) {
  if (index < 0 && p.wraps) index += static_cast<int64_t>(p.out_length.value);
  if (static_cast<uint64_t>(index) < p.out_length.value) return true;
  if (p.fault_code != 0) *p.fault = p.fault_code;
  return false;
}

// A thread reads all the indices of its line, and acts on those in its share.
template <typename T, typename Source = T>
__forceinline__ void ScatterInOrder(const ScatterArguments& p) {
  const auto length = static_cast<int64_t>(p.length.value);
  const int64_t item = Item();
  if (item >= p.lines.count * p.shares) return;
  const auto [share, line] = Divide(item, p.line_count);
  const Starts starts = Locate(p.lines, line);
  for (int64_t first = 0; first < length; first += kScatterBatch) {
    int64_t indices[kScatterBatch];
#pragma unroll
    for (int i = 0; i < kScatterBatch; ++i) {
      indices[i] = IndexAt(p, starts.of[0], Min(first + i, length - 1));
    }
#pragma unroll
    for (int i = 0; i < kScatterBatch; ++i) {
      int64_t& index = indices[i];
      if (first + i >= length || !Resolve(p, index) || (index & (p.shares - 1)) != share) continue;
      const T value = Widened<T>(At<Source>(p.source, starts.of[1], first + i));
      T& out = At<T>(p.out, starts.of[2], index);
      out = p.combine == Combine::kAssign ? value : Combined(p.combine, out, value);
    }
  }
}

__forceinline__ void ScatterKeys(const ScatterArguments& p) {
  const int64_t item = Item();
  if (item >= p.pairs.count) return;
  const auto [line, position] = Divide(item, p.length);
  int64_t index = IndexAt(p, Locate(p.lines, line).of[0], position);
  SetKey(p.pairs, item, Resolve(p, index) ? line * p.out_length.value + index : p.skipped);
  p.pairs.values[item] = static_cast<uint32_t>(position);
}

// A lone complex element is aligned only to its parts, which is too little for a vector.
template <int kWidth, typename T>
__forceinline__ void LoadGroup(T* values, const T* address) {
  if constexpr (kWidth == 1) {
    *values = *address;
  } else {
    LoadVector<kWidth>(values, address);
  }
}

// After a stable sort, the updates of a destination are a run of equal keys. Its last one alone
// decides an assignment; otherwise the thread of its first one makes them all.
template <typename T, typename Source, int kWidth>
__forceinline__ void ScatterRunsBy(const ScatterArguments& p) {
  const int64_t item = Item();
  if (item >= p.pairs.count * p.columns.count) return;
  const Division split = Divide(item, p.column_count);
  int64_t at = split.quotient;
  const uint64_t key = KeyAt(p.pairs, at);
  const auto in_run = [&](int64_t other) {
    return other >= 0 && other < p.pairs.count && KeyAt(p.pairs, other) == key;
  };
  const bool assigns = p.combine == Combine::kAssign;
  if (key == p.skipped || in_run(assigns ? at + 1 : at - 1)) return;

  const auto [line, destination] = Divide(key, p.out_length);
  const Starts starts = Locate(p.columns, split.remainder, Locate(p.lines, line));
  const auto read = [&](Source* values, int64_t pair) {
    LoadGroup<kWidth>(values, &At<Source>(p.source, starts.of[1], p.pairs.values[pair]));
  };
  T* out = &At<T>(p.out, starts.of[2], destination);
  T results[kWidth];
  const auto combine = [&](const Source* values) {
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      results[i] = Combined(p.combine, results[i], Widened<T>(values[i]));
    }
  };
  Source batch[kScatterBatch][kWidth];
  if (assigns) {
    read(batch[0], at);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) results[i] = Widened<T>(batch[0][i]);
  } else {
    LoadGroup<kWidth>(results, out);
    for (; in_run(at + kScatterBatch - 1); at += kScatterBatch) {
#pragma unroll
      for (int i = 0; i < kScatterBatch; ++i) read(batch[i], at + i);
#pragma unroll
      for (int i = 0; i < kScatterBatch; ++i) combine(batch[i]);
    }
#pragma unroll 1
    for (; in_run(at); ++at) {
      read(batch[0], at);
      combine(batch[0]);
    }
  }
  if constexpr (kWidth == 1) {
    *out = results[0];
  } else {
    StoreVector<kWidth>(out, results);
  }
}

template <typename T, typename Source = T>
__forceinline__ void ScatterRuns(const ScatterArguments& p) {
  if (p.vectors) {
    ScatterRunsBy<T, Source, kScatterVectorBytes / sizeof(T)>(p);
  } else {
    ScatterRunsBy<T, Source, 1>(p);
  }
}
