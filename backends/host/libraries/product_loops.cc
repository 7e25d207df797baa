#include "backends/host/libraries/product_loops.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/libraries/product_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/libraries/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

// Twelve sums and their factors fill AVX2's sixteen registers.
constexpr int kDotRows = 3;
constexpr int kDotCols = 4;
using DotSums = std::array<Vector, kDotCols>;

// Adds the total of each vector's lanes to one float.
HWY_INLINE void AddTotals(const DotSums& sums, float* to) {
#if OPZ_SIMD
  const auto fold = [](Vector a, Vector b) HWY_ATTR {
    return hn::Add(hn::InterleaveLower(Floats(), a, b), hn::InterleaveUpper(Floats(), a, b));
  };
  // Each 16-byte block gets a part of all four totals.
  std::array<float, kLanes> parts;
  StoreVector(fold(fold(sums[0], sums[2]), fold(sums[1], sums[3])), parts.data());
  const hn::FixedTag<float, kDotCols> d;
  auto totals = hn::LoadU(d, to);
#pragma GCC unroll 4
  for (int at = 0; at < kLanes; at += kDotCols) totals = hn::Add(totals, hn::LoadU(d, &parts[at]));
  hn::StoreU(totals, d, to);
#else
  for (int i = 0; i < kDotCols; ++i) to[i] += hn::ReduceSum(Floats(), sums[i]);
#endif
}

template <typename T>
using Columns = std::array<const T*, kDotCols>;

// The columns' last elements, which do not fill a vector, followed by zeros.
template <typename T>
using Tails = std::array<std::array<T, kLanes>, kDotCols>;

template <int kRows, typename T>
HWY_INLINE void AddDots(const ProductBlock& block, int64_t row, int64_t col,
                        const Columns<T>& columns, const Tails<T>& tails) {
  const FloatRows a = {block.a[row], block.a.stride};
  std::array<DotSums, kRows> sums;
#pragma GCC unroll 4
  for (DotSums& of_row : sums) of_row = {Splat(0), Splat(0), Splat(0), Splat(0)};
  const auto add = [&](int64_t k, int i, const T* from) HWY_ATTR {
    const Vector b = LoadVector(from);
#pragma GCC unroll 4
    for (int j = 0; j < kRows; ++j) sums[j][i] = hn::MulAdd(LoadVector(a[j] + k), b, sums[j][i]);
  };
  // Columns are too short for the processor to see the next ones coming.
  const int64_t ahead = kDotCols * block.b.col_stride;
  const int64_t whole = block.depth - block.depth % kLanes;
  for (int64_t k = 0; k < whole; k += kLanes) {
    if (k * sizeof(T) % kCacheLine == 0) {
#pragma GCC unroll 4
      for (const T* column : columns) __builtin_prefetch(column + ahead + k);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kDotCols; ++i) add(k, i, columns[i] + k);
  }
  if (whole != block.depth) {
#pragma GCC unroll 4
    for (int i = 0; i < kDotCols; ++i) add(whole, i, tails[i].data());
  }
#pragma GCC unroll 4
  for (int j = 0; j < kRows; ++j) AddTotals(sums[j], block.sums[row + j] + col);
}

template <typename T>
HWY_FLATTEN void DotProductsOf(const ProductBlock& block) {
  const auto [rows, cols] = block.extent;
  const int64_t tail = block.depth % kLanes;
  Tails<T> tails{};
  for (int64_t col = 0; col < cols; col += kDotCols) {
    // Spare columns repeat the last.
    Columns<T> columns;
    for (int i = 0; i < kDotCols; ++i) {
      columns[i] = reinterpret_cast<const T*>(block.b.data) +
                   std::min(col + i, cols - 1) * block.b.col_stride;
      if (tail != 0) std::copy_n(columns[i] + block.depth - tail, tail, tails[i].begin());
    }
    int64_t row = 0;
    for (; row + kDotRows <= rows; row += kDotRows) {
      AddDots<kDotRows>(block, row, col, columns, tails);
    }
    if (rows - row == 2) AddDots<2>(block, row, col, columns, tails);
    if (rows - row == 1) AddDots<1>(block, row, col, columns, tails);
  }
}

// Takes kDepth rows of b from `k` on.
template <int kDepth, typename T>
HWY_INLINE void AddRows(const ProductBlock& block, int64_t k) {
  const auto [rows, cols] = block.extent;
  const FloatRows sums = block.sums;
  const FloatRows a = {block.a.data + k, block.a.stride};
  const int64_t stride = block.b.row_stride;
  const T* b = reinterpret_cast<const T*>(block.b.data) + k * stride;
  for (int64_t col = 0; col < cols; col += kLanes) {
    std::array<Vector, kDepth> factors;
#pragma GCC unroll 8
    for (int i = 0; i < kDepth; ++i) {
      const T* from = b + i * stride + col;
      if (col * sizeof(T) % kCacheLine == 0) __builtin_prefetch(from + kDepth * stride, 0, 2);
      if (col + kLanes <= cols) [[likely]] {
        factors[i] = LoadVector(from);
      } else {
        std::array<T, kLanes> tail{};
        std::copy_n(from, cols - col, tail.begin());
        factors[i] = LoadVector(tail.data());
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      Vector sum = Splat(0);
#pragma GCC unroll 8
      for (int i = 0; i < kDepth; ++i) sum = hn::MulAdd(Splat(a[row][i]), factors[i], sum);
      StoreVector(hn::Add(LoadVector(sums[row] + col), sum), sums[row] + col);
    }
  }
}

template <typename T>
void ScaledRowsOf(const ProductBlock& block) {
  constexpr int kAtOnce = 4;
  int64_t k = 0;
  for (; k + kAtOnce <= block.depth; k += kAtOnce) AddRows<kAtOnce, T>(block, k);
  for (; k < block.depth; ++k) AddRows<1, T>(block, k);
}

constexpr int64_t kWidth = 2 * kLanes;

HWY_INLINE void AddPanel(FloatRows to, FloatRows a, const float* panel, int64_t depth, bool fresh) {
  std::array<Vector, kPanelRows> left;
  std::array<Vector, kPanelRows> right;
#pragma GCC unroll 8
  for (int row = 0; row < kPanelRows; ++row) {
    left[row] = right[row] = Splat(0);
    __builtin_prefetch(to[row], 1);
  }
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
    const Vector b_left = LoadVector(panel + k * kWidth);
    const Vector b_right = LoadVector(panel + k * kWidth + kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kPanelRows; ++row) {
      const Vector factor = Splat(a[row][k]);
      left[row] = hn::MulAdd(factor, b_left, left[row]);
      right[row] = hn::MulAdd(factor, b_right, right[row]);
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kPanelRows; ++row) {
    StoreVector(fresh ? left[row] : hn::Add(LoadVector(to[row]), left[row]), to[row]);
    float* const half = to[row] + kLanes;
    StoreVector(fresh ? right[row] : hn::Add(LoadVector(half), right[row]), half);
  }
}

void ClearIfFresh(const ProductBlock& block) {
  if (block.fresh) std::fill(block.sums[0], block.sums[block.extent.rows], 0.0F);
}

}  // namespace

void DotProducts(const ProductBlock& block) {
  ClearIfFresh(block);
  VisitLibraryType(block.b.dtype, [&]<typename T> { DotProductsOf<T>(block); });
}

void ScaledRows(const ProductBlock& block) {
  ClearIfFresh(block);
  VisitLibraryType(block.b.dtype, [&]<typename T> { ScaledRowsOf<T>(block); });
}

// A panel of b stays in the first-level cache while a passes by from the second.
void PanelProducts(const ProductBlock& block) {
  alignas(kCacheLine) std::array<float, kPanelDepth * kWidth> panel;
  // The next panel's rows are too far apart to be foreseen. A transposition fetches its own.
  const int64_t fetches =
      block.b.col_stride == 1 ? DivideUp(block.depth * kPanelRows, block.extent.rows) : 0;
  for (int64_t col = 0; col < block.extent.cols; col += kWidth) {
    const int64_t width = std::min(kWidth, block.extent.cols - col);
    if (width < kWidth) std::fill_n(panel.begin(), block.depth * kWidth, 0);
    LoadMatrix({panel.data(), kWidth}, block.b.From(0, col), {block.depth, width});
    const Matrix next = block.b.From(0, col + 2 * kWidth - 1);
    int64_t fetched = 0;
    for (int64_t row = 0; row < block.extent.rows; row += kPanelRows) {
      for (const int64_t end = std::min(fetched + fetches, block.depth); fetched < end; ++fetched) {
        __builtin_prefetch(next.From(fetched, 0).data, 0, 2);
      }
      AddPanel({block.sums[row] + col, block.sums.stride}, {block.a[row], block.a.stride},
               panel.data(), block.depth, block.fresh);
    }
  }
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(DotProducts);
HWY_EXPORT(ScaledRows);
HWY_EXPORT(PanelProducts);

void AddDotProducts(const ProductBlock& block) { HWY_DYNAMIC_DISPATCH(DotProducts)(block); }
void AddScaledRows(const ProductBlock& block) { HWY_DYNAMIC_DISPATCH(ScaledRows)(block); }
void AddPanelProducts(const ProductBlock& block) { HWY_DYNAMIC_DISPATCH(PanelProducts)(block); }

}  // namespace opzero::host
#endif
