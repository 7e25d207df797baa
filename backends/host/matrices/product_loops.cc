#include "backends/host/matrices/product_loops.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/matrices/product_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

// Twelve sums and their factors fill AVX2's sixteen registers.
constexpr int kDotRows = 3;
constexpr int kDotCols = 4;

// The dot products of kRows rows of a with kDotCols columns, each spread over a vector's lanes.
template <int kRows>
class Dots {
 public:
  HWY_INLINE explicit Dots(FloatRows a) : a_(a) {
#pragma GCC unroll 12
    for (Vector& sum : sums_) sum = Splat(0);
  }

  // `b` is a column's elements from `k` on.
  HWY_INLINE void Add(int64_t k, int col, Vector b) {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      Vector& sum = sums_[row * kDotCols + col];
      sum = hn::MulAdd(LoadVector(a_[row] + k), b, sum);
    }
  }

  HWY_INLINE void AddTotalsTo(FloatRows to, int64_t step = 1) const {
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
      const Vector* four = &sums_[row * kDotCols];
      std::array<float, kDotCols> totals;
      StoreLaneSums(four[0], four[1], four[2], four[3], totals.data());
#pragma GCC unroll 4
      for (int i = 0; i < kDotCols; ++i) to[row][i * step] += totals[i];
    }
  }

 private:
  FloatRows a_;
  Vector sums_[kRows * kDotCols];
};

template <typename T>
using Columns = std::array<const T*, kDotCols>;

// The columns' last elements, which do not fill a vector, followed by zeros.
template <typename T>
using Tails = std::array<std::array<T, kLanes>, kDotCols>;

template <int kRows, typename T>
HWY_INLINE void AddDots(const ProductBlock& block, int64_t row, int64_t col,
                        const Columns<T>& columns, const Tails<T>& tails) {
  Dots<kRows> dots(block.a.From(row, 0));
  // Short columns may lie too far apart for the processor to see the next ones coming.
  constexpr int64_t kAhead = 1024 / sizeof(T);
  const int64_t ahead =
      block.depth >= 2 * kAhead ? kAhead : DivideUp(kAhead, block.depth) * block.b.col_stride;
  const int64_t whole = block.depth - block.depth % kLanes;
  for (int64_t k = 0; k < whole; k += kLanes) {
    if (k * sizeof(T) % kCacheLine == 0) {
#pragma GCC unroll 4
      for (const T* column : columns) __builtin_prefetch(column + ahead + k);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kDotCols; ++i) dots.Add(k, i, LoadVector(columns[i] + k));
  }
  if (whole != block.depth) {
#pragma GCC unroll 4
    for (int i = 0; i < kDotCols; ++i) dots.Add(whole, i, LoadVector(tails[i].data()));
  }
  dots.AddTotalsTo(block.sums.From(row, col), DivideUp(block.extent.cols, kDotCols));
}

template <typename T>
HWY_FLATTEN void DotProductsOf(const ProductBlock& block) {
  const auto [rows, cols] = block.extent;
  const int64_t tail = block.depth % kLanes;
  Tails<T> tails{};
  // Memory comes twice as fast from four distant places, each read in order, as from neighbours.
  const int64_t quarter = DivideUp(cols, kDotCols);
  for (int64_t col = 0; col < quarter; ++col) {
    // Spare columns repeat the last.
    Columns<T> columns;
    for (int i = 0; i < kDotCols; ++i) {
      columns[i] = reinterpret_cast<const T*>(block.b.data) +
                   std::min(col + i * quarter, cols - 1) * block.b.col_stride;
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

// kRows rows at a time, and then the rest.
template <int kRows>
HWY_NOINLINE void CachedDotsBy(FloatRows sums, FloatRows a, FloatRows b, Extent extent,
                               int64_t depth) {
  for (; extent.rows >= kRows;
       extent.rows -= kRows, sums = sums.From(kRows, 0), a = a.From(kRows, 0)) {
    for (int64_t col = 0; col < extent.cols; col += kDotCols) {
      Dots<kRows> dots(a);
      for (int64_t k = 0; k < depth; k += kLanes) {
#pragma GCC unroll 4
        for (int i = 0; i < kDotCols; ++i) dots.Add(k, i, LoadVector(b[col + i] + k));
      }
      dots.AddTotalsTo(sums.From(0, col));
    }
  }
  if constexpr (kRows > 1) {
    if (extent.rows > 0) CachedDotsBy<kRows - 1>(sums, a, b, extent, depth);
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

// The products of kRows rows of a with kVectors vectors of b's columns.
template <int kRows, int kVectors>
class Panel {
 public:
  HWY_INLINE Panel() {
#pragma GCC unroll 12
    for (Vector& sum : sums_) sum = Splat(0);
  }

  // One step along the depth: a column of a, and a row of b.
  HWY_INLINE void Add(const float* a, int64_t a_stride, const float* b) {
    Vector columns[kVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) columns[i] = LoadVector(b + i * kLanes);
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      AddProductTo(sums_[i], Splat(a[i / kVectors * a_stride]), columns[i % kVectors]);
    }
  }

  HWY_INLINE void AddTo(FloatRows to, bool fresh) const {
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      float* at = to[i / kVectors] + i % kVectors * kLanes;
      StoreVector(fresh ? sums_[i] : hn::Add(LoadVector(at), sums_[i]), at);
    }
  }

 private:
  Vector sums_[kRows * kVectors];
};

constexpr int kPanelRows = 6;
constexpr int64_t kWidth = 2 * kLanes;

// kRows rows at a time, and then the rest.
template <int kRows, int kVectors>
HWY_NOINLINE void CachedPanelBy(FloatRows sums, Factors a, FloatRows b, int64_t rows, int64_t depth,
                                bool fresh) {
  for (; TakesTile(rows, kRows);
       rows -= kRows, sums = sums.From(kRows, 0), a.data += kRows * a.row_stride) {
    Panel<kRows, kVectors> panel;
    const float* left = a.data;
    const float* right = b.data;
#pragma GCC unroll 2
    for (int64_t k = depth; k > 0; --k, left += a.depth_stride, right += b.stride) {
      panel.Add(left, a.row_stride, right);
    }
    panel.AddTo(sums, fresh);
  }
  if constexpr (kRows > 1) {
    if (rows > 0) CachedPanelBy<kRows - 1, kVectors>(sums, a, b, rows, depth, fresh);
  }
}

void ClearIfFresh(const ProductBlock& block) {
  if (block.fresh) block.sums.Clear(block.extent.rows);
}

}  // namespace

void DotProducts(const ProductBlock& block) {
  ClearIfFresh(block);
  VisitMatrixType(block.b.dtype, [&]<typename T> { DotProductsOf<T>(block); });
}

void ScaledRows(const ProductBlock& block) {
  ClearIfFresh(block);
  VisitMatrixType(block.b.dtype, [&]<typename T> { ScaledRowsOf<T>(block); });
}

void CachedProduct(FloatRows sums, Factors a, FloatRows b, Extent extent, int64_t depth,
                   bool fresh) {
  const int64_t rows = extent.rows;
  const int64_t cols = RoundUp(extent.cols, kGranule);
  int64_t at = 0;
  // Few rows need more vectors to hide the latency of an addition.
  for (; rows <= 2 && at + 4 * kLanes <= cols; at += 4 * kLanes) {
    CachedPanelBy<2, 4>(sums.From(0, at), a, b.From(0, at), rows, depth, fresh);
  }
  // Three vectors at the end, where two would leave half a granule unused.
  const bool ends_odd = 2 * kLanes == kGranule && cols > kGranule && extent.cols <= cols - kLanes;
  for (; at + kWidth <= cols; at += kWidth) {
    if (ends_odd && at + 2 * kWidth == cols) {
      return CachedPanelBy<4, 3>(sums.From(0, at), a, b.From(0, at), rows, depth, fresh);
    }
    CachedPanelBy<kPanelRows, 2>(sums.From(0, at), a, b.From(0, at), rows, depth, fresh);
  }
  if constexpr (kLanes == kGranule) {
    if (at < cols)
      CachedPanelBy<kPanelRows, 1>(sums.From(0, at), a, b.From(0, at), rows, depth, fresh);
  }
}

void CachedDots(FloatRows sums, FloatRows a, FloatRows b, Extent extent, int64_t depth) {
  CachedDotsBy<kDotRows>(sums, a, b, extent, depth);
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(DotProducts);
HWY_EXPORT(ScaledRows);
HWY_EXPORT(CachedProduct);
HWY_EXPORT(CachedDots);

void AddDotProducts(const ProductBlock& block) { HWY_DYNAMIC_DISPATCH(DotProducts)(block); }
void AddScaledRows(const ProductBlock& block) { HWY_DYNAMIC_DISPATCH(ScaledRows)(block); }

void AddCachedProduct(FloatRows sums, Factors a, FloatRows b, Extent extent, int64_t depth,
                      bool fresh) {
  HWY_DYNAMIC_DISPATCH(CachedProduct)(sums, a, b, extent, depth, fresh);
}

void AddCachedDots(FloatRows sums, FloatRows a, FloatRows b, Extent extent, int64_t depth) {
  HWY_DYNAMIC_DISPATCH(CachedDots)(sums, a, b, extent, depth);
}

}  // namespace opzero::host
#endif
