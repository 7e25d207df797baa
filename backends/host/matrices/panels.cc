#include "backends/host/matrices/panels.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/matrices/panels.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

constexpr int kVectorsPerPanel = kGranule / kLanes;
// Sums take three quarters of the registers, and their factors the rest.
constexpr int kMostSums = kLanes == kGranule ? 24 : 12;
constexpr int kMostRows = std::clamp(kMostSums / kVectorsPerPanel, 1, 6);
constexpr int64_t kStepsPerFetch = 4;

// Fewer rows take more panels, so that as many additions are under way.
constexpr int PanelsFor(int rows) {
  int panels = 4;
  while (panels > 1 && rows * panels * kVectorsPerPanel > kMostSums) panels /= 2;
  return panels;
}

// Goes through stretches a little at a time, since a burst of fetches would hold up the loads.
class Fetcher {
 public:
  // It is to get through them in so many calls of Fetch, if it can.
  Fetcher(const Stretches& stretches, int64_t calls)
      : next_(reinterpret_cast<uintptr_t>(stretches.first)),
        end_(next_ + stretches.bytes),
        step_(
            std::min(DivideUp(stretches.count * stretches.bytes, kMostLines * calls), kCacheLine)),
        stretches_(&stretches) {}

  HWY_INLINE void Fetch() {
#pragma GCC unroll 2
    for (int i = 0; i < kMostLines; ++i, next_ += step_) {
      __builtin_prefetch(reinterpret_cast<const void*>(next_), 0, 2);
    }
    if (next_ >= end_) [[unlikely]] {
      end_ += stretches_->pitch;
      next_ = end_ - stretches_->bytes;
    }
  }

 private:
  static constexpr int kMostLines = 2;

  uintptr_t next_;
  uintptr_t end_;
  int64_t step_;
  const Stretches* stretches_;
};

// The sums of kRows rows by kPanels panels, in registers.
template <int kRows, int kPanels>
class Sums {
 public:
  HWY_INLINE Sums() {
#pragma GCC unroll 24
    for (Vector& sum : sums_) sum = Splat(0);
  }

  // One step along the depth. Whichever side needs fewer registers is held in them.
  HWY_INLINE void Add(const std::array<const float*, kRows>& a, int64_t k, const float* b,
                      int64_t panel_stride) {
    const auto column = [&](int i) HWY_ATTR {
      return LoadVector(b + i / kVectorsPerPanel * panel_stride + i % kVectorsPerPanel * kLanes);
    };
    if constexpr (kRows < kVectors) {
      Vector rows[kRows];
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) rows[row] = Splat(a[row][k]);
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i) {
        const Vector factor = column(i);
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) AddTerm(row, i, rows[row], factor);
      }
    } else {
      Vector columns[kVectors];
#pragma GCC unroll 6
      for (int i = 0; i < kVectors; ++i) columns[i] = column(i);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const Vector factor = Splat(a[row][k]);
#pragma GCC unroll 6
        for (int i = 0; i < kVectors; ++i) AddTerm(row, i, factor, columns[i]);
      }
    }
  }

  HWY_INLINE void AddTo(const std::array<float*, kRows>& to, bool fresh) const {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      float* at = to[i / kVectors] + i % kVectors * kLanes;
      StoreVector(fresh ? sums_[i] : hn::Add(LoadVector(at), sums_[i]), at);
    }
  }

 private:
  static constexpr int kVectors = kPanels * kVectorsPerPanel;

  HWY_INLINE void AddTerm(int row, int i, Vector a, Vector b) {
    AddProductTo(sums_[row * kVectors + i], a, b);
  }

  Vector sums_[kRows * kVectors];
};

template <int kRows, int kPanels>
HWY_NOINLINE void AddTile(const PanelProduct& product, int64_t row, int64_t panel,
                          Fetcher& shared_fetcher) {
  std::array<float*, kRows> to;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    to[i] =
        product.sums.data + panel * kGranule +
        (product.sum_rows != nullptr ? product.sum_rows[row + i] : (row + i) * product.sums.stride);
#pragma GCC unroll 4
    for (int j = 1; j <= kPanels; ++j) {
      // The last element, since its line is the one that the tile before did not touch.
      const auto last = reinterpret_cast<uintptr_t>(to[i] + j * kGranule - 1);
      __builtin_prefetch(reinterpret_cast<const void*>(last), 1);
      __builtin_prefetch(reinterpret_cast<const void*>(last + product.companion), 0, 2);
    }
  }
  Fetcher fetcher = shared_fetcher;
  Sums<kRows, kPanels> sums;
  const int64_t stride = product.b.stride;
  std::array<const float*, kRows> a;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) a[i] = product.a + product.rows[row + i];
  for (const auto [offset, length, first] : product.runs) {
    const float* b = product.b.data + panel * stride + first * kGranule;
    int64_t k = offset;
    for (const int64_t end = k + (length & -kStepsPerFetch); k != end;
         k += kStepsPerFetch, b += kStepsPerFetch * kGranule) {
      fetcher.Fetch();
#pragma GCC unroll 4
      for (int i = 0; i < kStepsPerFetch; ++i) sums.Add(a, k + i, b + i * kGranule, stride);
    }
#pragma GCC unroll 1
    for (int64_t left = length % kStepsPerFetch; left > 0; --left, ++k, b += kGranule)
      sums.Add(a, k, b, stride);
  }
  sums.AddTo(to, product.fresh);
  shared_fetcher = fetcher;
}

// kPanels at a time, and then the rest.
template <int kRows, int kPanels = PanelsFor(kRows)>
HWY_INLINE void AddAcross(const PanelProduct& product, int64_t row, int64_t panel,
                          Fetcher& fetcher) {
  for (; panel + kPanels <= product.panels; panel += kPanels) {
    AddTile<kRows, kPanels>(product, row, panel, fetcher);
  }
  if constexpr (kPanels > 1) AddAcross<kRows, kPanels / 2>(product, row, panel, fetcher);
}

// kRows at a time, and then the rest.
template <int kRows>
HWY_INLINE void AddDown(const PanelProduct& product, int64_t row, int64_t rows, Fetcher& fetcher) {
  for (; TakesTile(rows - row, kRows); row += kRows) {
    AddAcross<kRows>(product, row, 0, fetcher);
  }
  if constexpr (kRows > 1) AddDown<kRows - 1>(product, row, rows, fetcher);
}

// Whole panels of a matrix with contiguous rows, in the order of its memory.
template <typename T>
void PackRows(float* to, const Matrix& b, int64_t depth, int64_t panels) {
  // Each panel then gets a few neighbouring lines at once, since the panels may share cache sets.
  constexpr int64_t kRowsAtOnce = 4;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t end = std::min(first + kRowsAtOnce, depth);
    for (int64_t panel = 0; panel < panels; ++panel) {
      for (int64_t k = first; k < end; ++k) {
        const T* in = reinterpret_cast<const T*>(b.data) + k * b.row_stride + panel * kGranule;
        float* out = to + (panel * depth + k) * kGranule;
#pragma GCC unroll 4
        for (int64_t i = 0; i < kGranule; i += kLanes) StoreVector(LoadVector(in + i), out + i);
      }
    }
  }
}

}  // namespace

// A few rows of a stay in the first-level cache while b passes by from the second.
void MultiplyPanels(const PanelProduct& product, absl::FunctionRef<void(int64_t)> done) {
  int64_t fetches = 1;
  for (const DepthRun& run : product.runs) fetches += run.length / kStepsPerFetch;
  fetches *= DivideUp(std::ssize(product.rows), kMostRows) *
             DivideUp(product.panels, PanelsFor(kMostRows));
  // With nothing to fetch it stays on one line, where it can do no harm.
  const Stretches none = {reinterpret_cast<const std::byte*>(product.b.data), 0, 1, 0};
  Fetcher fetcher(product.upcoming.count > 0 ? product.upcoming : none, fetches);
  constexpr int64_t kRowsAtOnce = 48;
  for (int64_t row = 0, rows = std::ssize(product.rows); row < rows;) {
    const int64_t end = rows - row < kRowsAtOnce + kMostRows ? rows : row + kRowsAtOnce;
    AddDown<kMostRows>(product, row, end, fetcher);
    done(row = end);
  }
}

void PackWholePanels(float* to, const Matrix& b, int64_t depth, int64_t panels) {
  VisitMatrixType(b.dtype, [&]<typename T> { PackRows<T>(to, b, depth, panels); });
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(MultiplyPanels);
HWY_EXPORT(PackWholePanels);

Stretches Stretches::Of(const Matrix& matrix, Extent extent) {
  if (matrix.col_stride != 1) {
    return matrix.row_stride == 1 ? Of(matrix.Transposed(), {extent.cols, extent.rows})
                                  : Stretches();
  }
  const int64_t size = op::SizeOf(matrix.dtype);
  // A row that starts within a line ends in one more.
  return {matrix.data, extent.rows, extent.cols * size + kCacheLine / 2, matrix.row_stride * size};
}

Stretches Stretches::Of(const Panels& b, int64_t panels, int64_t depth) {
  constexpr int64_t kSize = sizeof(float);
  return {reinterpret_cast<const std::byte*>(b.data), panels, depth * kGranule * kSize,
          b.stride * kSize};
}

void AddPanelProduct(const PanelProduct& product, absl::FunctionRef<void(int64_t)> done) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanels)(product, done);
}

Panels PackPanels(float* to, const Matrix& b, Extent extent) {
  const int64_t stride = extent.rows * kGranule;
  const int64_t whole = b.col_stride == 1 ? extent.cols / kGranule : 0;
  if (whole > 0) HWY_DYNAMIC_DISPATCH(PackWholePanels)(to, b, extent.rows, whole);
  for (int64_t col = whole * kGranule; col < extent.cols; col += kGranule) {
    float* panel = to + col * extent.rows;
    const int64_t width = std::min(kGranule, extent.cols - col);
    if (width < kGranule) std::fill_n(panel, stride, 0.0F);
    LoadMatrix({panel, kGranule}, b.From(0, col), {extent.rows, width});
  }
  return {to, stride};
}

}  // namespace opzero::host
#endif
