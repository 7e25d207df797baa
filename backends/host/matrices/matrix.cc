#include "backends/host/matrices/matrix.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/loop.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/matrices/matrix.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

// Where both are contiguous. Unless `ahead` is 0, it fetches the elements that far on meanwhile.
template <typename To, typename From>
HWY_INLINE void ConvertRun(To* out, const From* in, int64_t count, int64_t ahead) {
  int64_t at = 0;
  if (ahead != 0) {
    for (; at + kGranule <= count; at += kGranule) {
      __builtin_prefetch(in + ahead + at);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kGranule; i += kLanes)
        StoreVector(LoadVector(in + at + i), out + at + i);
    }
    if (at == count) return;
  }
  const int64_t last = count - kLanes;
  for (; at < last; at += kLanes) StoreVector(LoadVector(in + at), out + at);
  StoreVector(LoadVector(in + last), out + last);
}

// Rows of a KV cache are too short and far apart for the processor to see them coming.
constexpr int64_t kPaddedRowsAhead = 8;

// kPads is as in LoadPadded.
template <typename To, typename From, bool kPads = false>
HWY_NOINLINE void Convert(Matrix to, Matrix from, Extent extent) {
  constexpr int64_t kRowsAhead = kPads ? kPaddedRowsAhead : 0;
  const bool vectors = to.col_stride == 1 && from.col_stride == 1 && extent.cols >= kLanes;
  const int64_t whole = extent.cols - extent.cols % kGranule;
  for (int64_t row = 0; row < extent.rows; ++row) {
    To* out = reinterpret_cast<To*>(to.data) + row * to.row_stride;
    const From* in = reinterpret_cast<const From*>(from.data) + row * from.row_stride;
    if (kPads && whole != extent.cols) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kGranule; i += kLanes) StoreVector(Splat(0), out + whole + i);
    }
    if (vectors) {
      ConvertRun(out, in, extent.cols, kRowsAhead * from.row_stride);
    } else {
      for (int64_t col = 0; col < extent.cols; ++col) {
        out[col * to.col_stride] = element::Cast<To>(in[col * from.col_stride]);
      }
    }
  }
}

template <typename T>
void LoadTransposed(const FloatRows& to, const Matrix& from, Extent extent) {
  const Matrix out = to.AsMatrix();
  if constexpr (std::is_same_v<T, float>) {
    // Each pass fills only part of a line, so the rows are to stay in cache until the next.
    const int64_t most = std::max<int64_t>(64, RoundUp(4096 / extent.cols, kGranule));
    for (int64_t row = 0; row < extent.rows;) {
      const int64_t rows = extent.rows - row < 2 * most ? extent.rows - row : most;
      Transpose({out.From(row, 0).data, to.stride, from.From(row, 0).data, from.col_stride, rows,
                 extent.cols},
                sizeof(T));
      row += rows;
    }
  } else {
    // Narrow elements transpose faster, so they are widened afterwards.
    constexpr Extent kMost = {128, 32};
    alignas(kCacheLine) std::array<std::byte, kMost.rows * kMost.cols * sizeof(T)> turned;
    for (int64_t col = 0; col < extent.cols; col += kMost.cols) {
      for (int64_t row = 0; row < extent.rows; row += kMost.rows) {
        const Extent part = {std::min(kMost.rows, extent.rows - row),
                             std::min(kMost.cols, extent.cols - col)};
        Transpose({turned.data(), part.cols, from.From(row, col).data, from.col_stride, part.rows,
                   part.cols},
                  sizeof(T));
        Convert<float, T>(out.From(row, col), {turned.data(), from.dtype, part.cols, 1}, part);
      }
    }
  }
}

}  // namespace

void LoadRows(const FloatRows& to, const Matrix& from, Extent extent) {
  VisitMatrixType(from.dtype, [&]<typename T> {
    if (from.col_stride != 1 && from.row_stride == 1) {
      LoadTransposed<T>(to, from, extent);
    } else {
      Convert<float, T>(to.AsMatrix(), from, extent);
    }
  });
}

void StoreRows(const Matrix& to, const FloatRows& from, Extent extent) {
  VisitMatrixType(to.dtype, [&]<typename T> { Convert<T, float>(to, from.AsMatrix(), extent); });
}

void LoadPaddedRows(const FloatRows& to, Matrix from, Extent extent) {
  if (to.stride == extent.cols && from.row_stride == extent.cols * from.col_stride) {
    extent = {1, extent.rows * extent.cols};
    // What is fetched meanwhile is then the next such block.
    from.row_stride = DivideUp(extent.cols, kPaddedRowsAhead);
  }
  VisitMatrixType(from.dtype,
                  [&]<typename T> { Convert<float, T, true>(to.AsMatrix(), from, extent); });
}

void AddToRows(FloatRows to, FloatRows from, Extent extent) {
  const int64_t whole = extent.cols - extent.cols % kLanes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    float* out = to[row];
    const float* in = from[row];
    for (int64_t col = 0; col < whole; col += kLanes) {
      StoreVector(hn::Add(LoadVector(out + col), LoadVector(in + col)), out + col);
    }
    for (int64_t col = whole; col < extent.cols; ++col) out[col] += in[col];
  }
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(LoadRows);
HWY_EXPORT(StoreRows);
HWY_EXPORT(AddToRows);
HWY_EXPORT(LoadPaddedRows);

void LoadMatrix(const FloatRows& to, const Matrix& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(LoadRows)(to, from, extent);
}

void StoreMatrix(const Matrix& to, const FloatRows& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(StoreRows)(to, from, extent);
}

void AddMatrix(const FloatRows& to, const FloatRows& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(AddToRows)(to, from, extent);
}

void LoadPadded(const FloatRows& to, const Matrix& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(LoadPaddedRows)(to, from, extent);
}

}  // namespace opzero::host
#endif
