#include "backends/host/libraries/matrix.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/loop.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/libraries/matrix.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/libraries/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

template <typename To, typename From>
HWY_NOINLINE void Convert(Matrix to, Matrix from, Extent extent) {
  const bool vectors = to.col_stride == 1 && from.col_stride == 1 && extent.cols >= kLanes;
  const int64_t last = extent.cols - kLanes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    To* out = reinterpret_cast<To*>(to.data) + row * to.row_stride;
    const From* in = reinterpret_cast<const From*>(from.data) + row * from.row_stride;
    if (vectors) {
      for (int64_t col = 0; col < last; col += kLanes) StoreVector(LoadVector(in + col), out + col);
      StoreVector(LoadVector(in + last), out + last);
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

template <EpilogueStep kStep, typename D>
HWY_INLINE void ApplyAt(D d, float* sums, hn::Vec<D> operand) {
  const hn::Vec<D> x = hn::LoadU(d, sums);
  if constexpr (kStep == EpilogueStep::kAdd) {
    hn::StoreU(hn::Add(x, operand), d, sums);
  } else if constexpr (kStep == EpilogueStep::kMul) {
    hn::StoreU(hn::Mul(x, operand), d, sums);
  } else {
    // NaN fails the comparison, and so stays.
    hn::StoreU(hn::IfThenZeroElse(hn::Le(x, operand), x), d, sums);
  }
}

template <EpilogueStep kStep>
void Apply(FloatRows sums, Matrix operand, Extent extent) {
  const Floats d;
  const hn::CappedTag<float, 1> one;
  const int64_t whole = extent.cols - extent.cols % kLanes;
  for (int64_t row = 0; row < extent.rows; ++row) {
    float* out = sums[row];
    const float* in = reinterpret_cast<const float*>(operand.data) + row * operand.row_stride;
    if (operand.col_stride == 0) {
      const Vector repeated = Splat(*in);
      for (int64_t col = 0; col < whole; col += kLanes) ApplyAt<kStep>(d, out + col, repeated);
    } else {
      for (int64_t col = 0; col < whole; col += kLanes) {
        ApplyAt<kStep>(d, out + col, hn::LoadU(d, in + col));
      }
    }
    for (int64_t col = whole; col < extent.cols; ++col) {
      ApplyAt<kStep>(one, out + col, hn::Set(one, in[col * operand.col_stride]));
    }
  }
}

}  // namespace

void LoadRows(const FloatRows& to, const Matrix& from, Extent extent) {
  VisitLibraryType(from.dtype, [&]<typename T> {
    if (from.col_stride != 1 && from.row_stride == 1) {
      LoadTransposed<T>(to, from, extent);
    } else {
      Convert<float, T>(to.AsMatrix(), from, extent);
    }
  });
}

void StoreRows(const Matrix& to, const FloatRows& from, Extent extent) {
  VisitLibraryType(to.dtype, [&]<typename T> { Convert<T, float>(to, from.AsMatrix(), extent); });
}

void ApplyToRows(EpilogueStep step, const FloatRows& sums, const Matrix& operand, Extent extent) {
  float zero = 0;
  switch (step) {
    case EpilogueStep::kAdd:
      Apply<EpilogueStep::kAdd>(sums, operand, extent);
      break;
    case EpilogueStep::kMul:
      Apply<EpilogueStep::kMul>(sums, operand, extent);
      break;
    case EpilogueStep::kRelu:
      Apply<EpilogueStep::kRelu>(
          sums, {reinterpret_cast<std::byte*>(&zero), op::DataType::kFloat32, 0, 0}, extent);
      break;
  }
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(LoadRows);
HWY_EXPORT(StoreRows);
HWY_EXPORT(ApplyToRows);

void LoadMatrix(const FloatRows& to, const Matrix& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(LoadRows)(to, from, extent);
}

void StoreMatrix(const Matrix& to, const FloatRows& from, Extent extent) {
  HWY_DYNAMIC_DISPATCH(StoreRows)(to, from, extent);
}

void ApplyStep(EpilogueStep step, const FloatRows& sums, const Matrix& operand, Extent extent) {
  HWY_DYNAMIC_DISPATCH(ApplyToRows)(step, sums, operand, extent);
}

}  // namespace opzero::host
#endif
