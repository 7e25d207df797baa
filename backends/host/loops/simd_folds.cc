// Reductions of runs, in float32.
#include "backends/host/loops/providers.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/loops/simd_folds.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
#if HWY_TARGET == HWY_AVX3 && HWY_STATIC_TARGET > HWY_AVX2  // Older targets have higher numbers.
// On Zen 4, loads of 64 bytes read memory a tenth slower, and short runs fill fewer vectors.
using N_AVX2::FloatAddRuns;
using N_AVX2::FloatFold;
using N_AVX2::FloatSum;
#elif OPZ_SIMD
namespace {

using op::Primitive;

template <auto kCombine>
HWY_INLINE float AcrossLanes(Vector x) {
  if constexpr (kLanes == 16) x = kCombine(x, hn::ConcatLowerUpper(Floats(), x, x));
  if constexpr (kLanes >= 8) x = kCombine(x, hn::SwapAdjacentBlocks(x));
  x = kCombine(x, hn::Shuffle1032(x));
  return hn::GetLane(kCombine(x, hn::Shuffle2301(x)));
}

// An element that counts as its square.
template <typename T>
struct Squared {
  T root;
};

template <typename T>
HWY_INLINE Vector Widened(const T* from) {
  return Read<T>(reinterpret_cast<const std::byte*>(from));
}

template <typename T>
HWY_INLINE Vector Widened(const Squared<T>* from) {
  const Vector root = Widened(&from->root);
  return Product(root, root);
}

// At most `count` elements, and then `identity`: 0 for 16-bit floats and squares, which are only
// summed.
template <typename T>
HWY_INLINE Vector WidenedOr(Vector identity, const T* from, int64_t count) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadNOr(identity, Floats(), from, count);
  } else {
    if (count >= kLanes) return Widened(from);
    const Like<uint16_t> d;
    std::array<uint16_t, kLanes> padded;
    hn::StoreU(hn::LoadN(d, reinterpret_cast<const uint16_t*>(from), count), d, padded.data());
    return Read<T>(reinterpret_cast<const std::byte*>(padded.data()));
  }
}

template <typename T>
HWY_INLINE Vector WidenedOr(Vector identity, const Squared<T>* from, int64_t count) {
  const Vector root = WidenedOr(identity, &from->root, count);
  return Product(root, root);
}

// Folds kRuns runs side by side, `stride` elements apart. Each gets the same bits as it would
// alone.
template <auto kCombine, size_t kRuns, typename T>
HWY_INLINE void FoldRuns(float* out, const T* in, int64_t out_stride, int64_t stride,
                         int64_t length, Vector identity) {
  // No lane adds more than 32 elements in a row.
  constexpr int64_t kBlock = 64 * kLanes;
  std::array<Vector, kRuns> totals;
  totals.fill(identity);
  int64_t done = 0;
  while (done + 2 * kLanes <= length) {
    std::array<Vector, 2 * kRuns> parts;
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * kRuns; ++i) {
      parts[i] = Widened(in + i / 2 * stride + done + i % 2 * kLanes);
    }
    const int64_t end = std::min(length, done + kBlock);
    for (done += 2 * kLanes; done + 2 * kLanes <= end; done += 2 * kLanes) {
#pragma GCC unroll 8
      for (size_t i = 0; i < 2 * kRuns; ++i) {
        parts[i] = kCombine(parts[i], Widened(in + i / 2 * stride + done + i % 2 * kLanes));
      }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < kRuns; ++i) {
      totals[i] = kCombine(totals[i], kCombine(parts[2 * i], parts[2 * i + 1]));
    }
  }
  for (; done < length; done += kLanes) {
#pragma GCC unroll 4
    for (size_t i = 0; i < kRuns; ++i) {
      totals[i] = kCombine(totals[i], WidenedOr(identity, in + i * stride + done, length - done));
    }
  }
#pragma GCC unroll 4
  for (size_t i = 0; i < kRuns; ++i) out[i * out_stride] = AcrossLanes<kCombine>(totals[i]);
}

// The processor's own maximum is several times faster than Maximum, and as good unless there is a
// NaN or the result is a zero. Returns whether it was.
HWY_INLINE bool QuickMaximum(float* out, const float* in, int64_t length) {
  const Floats d;
  std::array<Vector, 4> most;
  most.fill(Splat(-kInfinity));
  Mask unordered = hn::MaskFalse(d);
  for (int64_t next = 0; next < length; next += 4 * kLanes) {
    const float* at = in + std::min(next, length - 4 * kLanes);
#pragma GCC unroll 2
    for (int i = 0; i < 4; i += 2) {
      const Vector a = hn::LoadU(d, at + i * kLanes);
      const Vector b = hn::LoadU(d, at + (i + 1) * kLanes);
      unordered = hn::Or(unordered, hn::IsEitherNaN(a, b));
      most[i] = hn::Max(most[i], a);
      most[i + 1] = hn::Max(most[i + 1], b);
    }
  }
  *out = hn::ReduceMax(d, hn::Max(hn::Max(most[0], most[1]), hn::Max(most[2], most[3])));
  return hn::AllFalse(d, unordered) && *out != 0;
}

// Four runs at once hide the latency of the arithmetic, and if far apart that of memory too.
template <auto kCombine, float kIdentity, typename T = float>
void Fold(std::byte* out, const std::byte* in, int64_t rows, int64_t length) {
  auto* results = reinterpret_cast<float*>(out);
  const auto* runs = reinterpret_cast<const T*>(in);
  const Vector identity = Splat(kIdentity);
  if (rows == kLoneRun) {
    const int64_t quarter = length < 32 * kLanes ? 0 : length / (8 * kLanes) * 2 * kLanes;
    FoldRuns<kCombine, 1>(results, runs + 4 * quarter, 0, 0, length - 4 * quarter, identity);
    if (quarter == 0) return;
    std::array<float, 4> parts;
    FoldRuns<kCombine, 4>(parts.data(), runs, 1, quarter, quarter, identity);
    *results = hn::GetLane(kCombine(kCombine(kCombine(Splat(parts[0]), Splat(parts[1])),
                                             kCombine(Splat(parts[2]), Splat(parts[3]))),
                                    Splat(*results)));
    return;
  }
  const int64_t quarter = rows / 4;
  for (int64_t row = 0; row < quarter; ++row) {
    FoldRuns<kCombine, 4>(results + row, runs + row * length, quarter, quarter * length, length,
                          identity);
  }
  for (int64_t row = 4 * quarter; row < rows; ++row) {
    FoldRuns<kCombine, 1>(results + row, runs + row * length, 0, 0, length, identity);
  }
}

void FoldMaximum(std::byte* out, const std::byte* in, int64_t rows, int64_t length) {
  // Longer runs come from memory, which is the slower part and wants several at once.
  constexpr int64_t kLongestQuick = 4096;
  int64_t done = 0;
  if (length >= 4 * kLanes && length <= kLongestQuick) {
    while (QuickMaximum(reinterpret_cast<float*>(out) + done,
                        reinterpret_cast<const float*>(in) + done * length, length)) {
      if (++done >= rows) return;
    }
  }
  Fold<Maximum, -kInfinity>(out + done * sizeof(float), in + done * length * sizeof(float),
                            rows - done, length);
}

template <typename T>
FoldFunction SumOf(bool squares) {
  return squares ? Fold<Sum, 0.0F, Squared<T> > : Fold<Sum, 0.0F, T>;
}

template <typename T>
void AddRuns(float* sums, const std::byte* in, int64_t advance, int64_t rows, int64_t length) {
  const auto add = [&](int64_t at, auto vectors) HWY_ATTR {
    std::array<Vector, vectors> totals;
    const std::byte* run = in + at * sizeof(T);
#pragma GCC unroll 8
    for (int i = 0; i < vectors; ++i) totals[i] = Read<T>(run + i * kLanes * sizeof(T));
    for (int64_t row = 1; row < rows; ++row) {
      run += advance;
#pragma GCC unroll 8
      for (int i = 0; i < vectors; ++i)
        totals[i] = Sum(totals[i], Read<T>(run + i * kLanes * sizeof(T)));
    }
#pragma GCC unroll 8
    for (int i = 0; i < vectors; ++i) totals[i] = Sum(totals[i], Widened(sums + at + i * kLanes));
    return totals;
  };
  constexpr std::integral_constant<int, 1> kOne;
  constexpr std::integral_constant<int, 8> kMany;
  // The last vector may overlap the others, so it is worked out before they change the sums.
  const Vector last = add(length - kLanes, kOne)[0];
  int64_t at = 0;
  for (; at + kMany * kLanes <= length; at += kMany * kLanes) {
    const auto totals = add(at, kMany);
#pragma GCC unroll 8
    for (int i = 0; i < kMany; ++i) hn::StoreU(totals[i], Floats(), sums + at + i * kLanes);
  }
  for (; at + kLanes < length; at += kLanes) hn::StoreU(add(at, kOne)[0], Floats(), sums + at);
  hn::StoreU(last, Floats(), sums + length - kLanes);
}

}  // namespace

AddRunsFunction FloatAddRuns(op::DataType from) {
  if (from == op::DataType::kFloat32) return AddRuns<float>;
  if (from == op::DataType::kFloat16) return AddRuns<Half>;
  return from == op::DataType::kBFloat16 ? AddRuns<BFloat16> : nullptr;
}

FoldFunction FloatFold(Primitive primitive) {
  switch (primitive) {
    case Primitive::kAdd:
      return Fold<Sum, 0.0F>;
    case Primitive::kMul:
      return Fold<Product, 1.0F>;
    case Primitive::kMin:
      return Fold<Minimum, kInfinity>;
    case Primitive::kMax:
      return FoldMaximum;
    default:
      return nullptr;
  }
}

FoldFunction FloatSum(op::DataType from, bool squares) {
  if (from == op::DataType::kFloat32) return SumOf<float>(squares);
  if (from == op::DataType::kFloat16) return SumOf<Half>(squares);
  return from == op::DataType::kBFloat16 ? SumOf<BFloat16>(squares) : nullptr;
}
#else
AddRunsFunction FloatAddRuns(op::DataType /*from*/) { return nullptr; }
FoldFunction FloatFold(op::Primitive /*primitive*/) { return nullptr; }
FoldFunction FloatSum(op::DataType /*from*/, bool /*squares*/) { return nullptr; }
#endif

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(FloatFold);
HWY_EXPORT(FloatSum);
HWY_EXPORT(FloatAddRuns);

AddRunsFunction FindAddRuns(op::DataType from) { return HWY_DYNAMIC_DISPATCH(FloatAddRuns)(from); }

FoldFunction FindSimdFold(op::Primitive primitive, op::DataType dtype) {
  return dtype == op::DataType::kFloat32 ? HWY_DYNAMIC_DISPATCH(FloatFold)(primitive) : nullptr;
}

FoldFunction FindFloatSum(op::DataType from, bool squares) {
  return HWY_DYNAMIC_DISPATCH(FloatSum)(from, squares);
}

}  // namespace opzero::host
#endif
