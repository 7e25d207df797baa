// The other float32 primitives, and float32 reductions.
#include "backends/host/loops/providers.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/loops/simd_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "backends/host/loops/simd_math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
#if OPZ_SIMD
namespace {

using op::Primitive;

HWY_INLINE Vector Truth(Mask mask) { return hn::IfThenElseZero(mask, Splat(1)); }

HWY_INLINE Vector Abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector Sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector Floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector Ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector Trunc(Vector x) { return hn::Trunc(x); }
HWY_INLINE Vector Round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector Equal(Vector a, Vector b) { return Truth(hn::Eq(a, b)); }
HWY_INLINE Vector NotEqual(Vector a, Vector b) { return Truth(hn::Not(hn::Eq(a, b))); }
HWY_INLINE Vector Less(Vector a, Vector b) { return Truth(hn::Lt(a, b)); }
HWY_INLINE Vector LessEqual(Vector a, Vector b) { return Truth(hn::Le(a, b)); }
HWY_INLINE Vector ExpOfDifference(Vector a, Vector b) { return Exp(Difference(a, b)); }
HWY_INLINE Vector Fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector Select(Vector condition, Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(condition, Splat(0)), b, a);
}

// In one loop, each result would wait on so many steps that the processor could not overlap them.
void ErfLoop(const Operands& operands, int64_t granules) {
  constexpr int64_t kPart = 32;
  constexpr int64_t kAdvance = kGranule * sizeof(float);
  HWY_ALIGN std::array<std::byte, kPart * kAdvance> logarithms;
  Operands second = operands;
  second.in[1] = {logarithms.data(), kAdvance};
  for (; granules > 0; granules -= kPart) {
    const int64_t part = std::min(granules, kPart);
    SimdLoop<LogErfc, float, float>(
        {.out = logarithms.data(), .in = {second.in[0]}, .ahead = {logarithms.data(), 0}}, part);
    SimdLoop<Erf, float, float, float>(second, part);
    second.out += part * kAdvance;
    second.in[0].data += part * second.in[0].advance;
    second.ahead.data += part * second.ahead.advance;
  }
}

template <auto kCombine>
HWY_INLINE float AcrossLanes(Vector x) {
  const Floats d;
  if constexpr (kLanes == 16) x = kCombine(x, hn::ConcatLowerUpper(d, x, x));
  if constexpr (kLanes >= 8) x = kCombine(x, hn::SwapAdjacentBlocks(x));
  x = kCombine(x, hn::Shuffle1032(x));
  return hn::GetLane(kCombine(x, hn::Shuffle2301(x)));
}

// Folds kRuns runs side by side, `stride` elements apart. Each gets the same bits as it would
// alone.
template <auto kCombine, size_t kRuns>
HWY_INLINE void FoldRuns(float* out, const float* in, int64_t out_stride, int64_t stride,
                         int64_t length, Vector identity) {
  // No lane adds more than 32 elements in a row.
  constexpr int64_t kBlock = 64 * kLanes;
  const Floats d;
  std::array<Vector, kRuns> totals;
  totals.fill(identity);
  int64_t done = 0;
  while (done + 2 * kLanes <= length) {
    std::array<Vector, 2 * kRuns> parts;
#pragma GCC unroll 8
    for (size_t i = 0; i < 2 * kRuns; ++i) {
      parts[i] = hn::LoadU(d, in + i / 2 * stride + done + i % 2 * kLanes);
    }
    const int64_t end = std::min(length, done + kBlock);
    for (done += 2 * kLanes; done + 2 * kLanes <= end; done += 2 * kLanes) {
#pragma GCC unroll 8
      for (size_t i = 0; i < 2 * kRuns; ++i) {
        parts[i] = kCombine(parts[i], hn::LoadU(d, in + i / 2 * stride + done + i % 2 * kLanes));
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
      totals[i] =
          kCombine(totals[i], hn::LoadNOr(identity, d, in + i * stride + done, length - done));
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
template <auto kCombine, float kIdentity>
void Fold(std::byte* out, const std::byte* in, int64_t rows, int64_t length) {
  auto* results = reinterpret_cast<float*>(out);
  const auto* runs = reinterpret_cast<const float*>(in);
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

}  // namespace

LoopFunction FloatLoop(const Signature& signature) {
  if (signature.of_difference) {
    const bool plain = signature.out == op::DataType::kFloat32 && signature.in[0] == signature.out;
    return plain ? SimdLoop<ExpOfDifference, float, float, float> : nullptr;
  }
  switch (signature.primitive) {
#define OPZ_CASE(name, ...) \
  case Primitive::k##name:  \
    return SimdLoop<name, __VA_ARGS__>
    OPZ_CASE(Abs, float, float);
    OPZ_CASE(Sqrt, float, float);
    OPZ_CASE(Exp, float, float);
    OPZ_CASE(Expm1, float, float);
    OPZ_CASE(Log, float, float);
    OPZ_CASE(Log1p, float, float);
    OPZ_CASE(Sin, float, float);
    OPZ_CASE(Cos, float, float);
    OPZ_CASE(Tanh, float, float);
    OPZ_CASE(Floor, float, float);
    OPZ_CASE(Ceil, float, float);
    OPZ_CASE(Trunc, float, float);
    OPZ_CASE(Round, float, float);
    OPZ_CASE(Pow, float, float, float);
    OPZ_CASE(Equal, Bool, float, float);
    OPZ_CASE(NotEqual, Bool, float, float);
    OPZ_CASE(Less, Bool, float, float);
    OPZ_CASE(LessEqual, Bool, float, float);
    OPZ_CASE(Fma, float, float, float, float);
    OPZ_CASE(Select, float, Bool, float, float);
#undef OPZ_CASE
    case Primitive::kErf:
      return ErfLoop;
    case Primitive::kMin:
      return SimdLoop<Minimum, float, float, float>;
    default:
      return nullptr;
  }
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
#else
LoopFunction FloatLoop(const Signature& /*signature*/) { return nullptr; }
FoldFunction FloatFold(op::Primitive /*primitive*/) { return nullptr; }
#endif

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(FloatLoop);
HWY_EXPORT(FloatFold);

LoopFunction FindSimdLoop(const Signature& signature) {
  if (signature.in[signature.arity() - 1] != op::DataType::kFloat32) return nullptr;
  return HWY_DYNAMIC_DISPATCH(FloatLoop)(signature);
}

FoldFunction FindSimdFold(op::Primitive primitive, op::DataType dtype) {
  return dtype == op::DataType::kFloat32 ? HWY_DYNAMIC_DISPATCH(FloatFold)(primitive) : nullptr;
}

}  // namespace opzero::host
#endif
