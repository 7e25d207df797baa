#include "backends/host/matrices/tap_loops.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/matrices/tap_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

constexpr int kVectors = kGranule / kLanes;

// kRows rows at a time, and then the rest. The last granule of a row may overlap the one before.
template <int kRows, bool kOneWeight>
HWY_NOINLINE void SumTapsBy(TappedRows rows, FloatRows weights, int64_t row) {
  for (; row + kRows <= std::ssize(rows.x_rows); row += kRows) {
    for (int64_t next = 0; next < rows.cols; next += kGranule) {
      const int64_t col = std::min(next, rows.cols - kGranule);
      std::array<const float*, kRows> x;
      Vector sums[kRows * kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) x[i] = rows.x + rows.x_rows[row + i] + col;
#pragma GCC unroll 16
      for (Vector& sum : sums) sum = Splat(0);
      for (const auto [offset, number] : rows.taps) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const Vector weight =
              kOneWeight ? Splat(*weights[number]) : LoadVector(weights[number] + col + v * kLanes);
#pragma GCC unroll 4
          for (int i = 0; i < kRows; ++i) {
            Vector& sum = sums[i * kVectors + v];
            sum = hn::MulAdd(LoadVector(x[i] + offset + v * kLanes), weight, sum);
          }
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRows * kVectors; ++i) {
        StoreVector(sums[i],
                    rows.y + rows.y_rows[row + i / kVectors] + col + i % kVectors * kLanes);
      }
    }
  }
  if constexpr (kRows > 1) SumTapsBy<kRows / 2, kOneWeight>(rows, weights, row);
}

// Of kTaps taps in one granule of columns, whose first `done` have been added already.
template <int kTaps>
HWY_INLINE void AddGradients(const TappedRows& rows, const Tap* taps, int64_t col, int64_t done,
                             FloatRows to) {
  Vector sums[kTaps * kVectors];
#pragma GCC unroll 16
  for (Vector& sum : sums) sum = Splat(0);
  for (size_t row = 0; row < rows.x_rows.size(); ++row) {
    const float* x = rows.x + rows.x_rows[row] + col;
    const float* y = rows.y + rows.y_rows[row] + col;
#pragma GCC unroll 16
    for (int i = 0; i < kTaps * kVectors; ++i) {
      const int64_t at = i % kVectors * kLanes;
      sums[i] =
          hn::MulAdd(LoadVector(x + taps[i / kVectors].offset + at), LoadVector(y + at), sums[i]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kTaps * kVectors; ++i) {
    const int64_t at = i % kVectors * kLanes;
    float* total = to[taps[i / kVectors].number] + col + at;
    const auto is_done = hn::FirstN(Floats(), std::max<int64_t>(done - at, 0));
    StoreVector(hn::Add(LoadVector(total), hn::IfThenZeroElse(is_done, sums[i])), total);
  }
}

}  // namespace

void TapSums(const TappedRows& rows, FloatRows weights) {
  (weights.stride == 1 ? SumTapsBy<4, true> : SumTapsBy<4, false>)(rows, weights, 0);
}

void TapGradients(const TappedRows& all, FloatRows sums) {
  // Their lines stay in the first-level cache from one granule and tap to the next.
  constexpr size_t kRowsAtOnce = 16;
  constexpr size_t kTapsAtOnce = 3;
  for (size_t first = 0; first < all.x_rows.size(); first += kRowsAtOnce) {
    TappedRows rows = all;
    rows.x_rows = all.x_rows.subspan(first, std::min(kRowsAtOnce, all.x_rows.size() - first));
    rows.y_rows += first;
    for (int64_t next = 0; next < rows.cols; next += kGranule) {
      const int64_t col = std::min(next, rows.cols - kGranule);
      size_t tap = 0;
      for (; tap + kTapsAtOnce <= rows.taps.size(); tap += kTapsAtOnce) {
        AddGradients<kTapsAtOnce>(rows, &rows.taps[tap], col, next - col, sums);
      }
      for (; tap < rows.taps.size(); ++tap)
        AddGradients<1>(rows, &rows.taps[tap], col, next - col, sums);
    }
  }
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(TapSums);
HWY_EXPORT(TapGradients);

void SumTaps(const TappedRows& rows, FloatRows weights) {
  HWY_DYNAMIC_DISPATCH(TapSums)(rows, weights);
}

void AddTapGradients(const TappedRows& rows, FloatRows sums) {
  HWY_DYNAMIC_DISPATCH(TapGradients)(rows, sums);
}

}  // namespace opzero::host
#endif
