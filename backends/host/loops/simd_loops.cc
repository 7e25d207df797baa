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
HWY_INLINE Vector Fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector Select(Vector condition, Vector a, Vector b) {
  return hn::IfThenElse(hn::Eq(condition, Splat(0)), b, a);
}

template <auto kCombine>
HWY_INLINE float AcrossLanes(Vector x) {
  const Floats d;
  if constexpr (kLanes == 16) x = kCombine(x, hn::ConcatLowerUpper(d, x, x));
  if constexpr (kLanes >= 8) x = kCombine(x, hn::SwapAdjacentBlocks(x));
  x = kCombine(x, hn::Shuffle1032(x));
  return hn::GetLane(kCombine(x, hn::Shuffle2301(x)));
}

template <auto kCombine>
HWY_INLINE float FoldRun(const float* in, int64_t length, Vector identity) {
  // Enough to cover the latency of memory when this is the loop that reads it.
  constexpr int64_t kAhead = 512;
  const Floats d;
  Vector total = identity;
  int64_t done = 0;
  if (length >= 4 * kLanes) {
    std::array<Vector, 4> parts;
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) parts[i] = hn::LoadU(d, in + i * kLanes);
    for (done = 4 * kLanes; done + 4 * kLanes <= length; done += 4 * kLanes) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) {
        if (i * kLanes % kGranule == 0) __builtin_prefetch(in + done + i * kLanes + kAhead);
        parts[i] = kCombine(parts[i], hn::LoadU(d, in + done + i * kLanes));
      }
    }
    total = kCombine(kCombine(parts[0], parts[1]), kCombine(parts[2], parts[3]));
  }
  for (; done + kLanes <= length; done += kLanes) total = kCombine(total, hn::LoadU(d, in + done));
  if (done < length) total = kCombine(total, hn::LoadNOr(identity, d, in + done, length - done));
  return AcrossLanes<kCombine>(total);
}

template <Primitive kPrimitive>
void Fold(std::byte* out, const std::byte* in, int64_t rows, int64_t length) {
  auto* results = reinterpret_cast<float*>(out);
  const auto* run = reinterpret_cast<const float*>(in);
  for (int64_t row = 0; row < rows; ++row, run += length) {
    if constexpr (kPrimitive == Primitive::kAdd) {
      // A sum starts from +0, so it is never -0.
      results[row] = FoldRun<Sum>(run, length, Splat(0)) + 0.0F;
    } else if constexpr (kPrimitive == Primitive::kMul) {
      results[row] = FoldRun<Product>(run, length, Splat(1));
    } else if constexpr (kPrimitive == Primitive::kMin) {
      results[row] = FoldRun<Minimum>(run, length, Splat(kInfinity));
    } else {
      results[row] = FoldRun<Maximum>(run, length, Splat(-kInfinity));
    }
  }
}

}  // namespace

LoopFunction FloatLoop(Primitive primitive) {
  switch (primitive) {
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
    OPZ_CASE(Erf, float, float);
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
    case Primitive::kMin:
      return SimdLoop<Minimum, float, float, float>;
    default:
      return nullptr;
  }
}

FoldFunction FloatFold(Primitive primitive) {
  switch (primitive) {
    case Primitive::kAdd:
      return Fold<Primitive::kAdd>;
    case Primitive::kMul:
      return Fold<Primitive::kMul>;
    case Primitive::kMin:
      return Fold<Primitive::kMin>;
    case Primitive::kMax:
      return Fold<Primitive::kMax>;
    default:
      return nullptr;
  }
}
#else
LoopFunction FloatLoop(op::Primitive /*primitive*/) { return nullptr; }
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
  return HWY_DYNAMIC_DISPATCH(FloatLoop)(signature.primitive);
}

FoldFunction FindSimdFold(op::Primitive primitive, op::DataType dtype) {
  return dtype == op::DataType::kFloat32 ? HWY_DYNAMIC_DISPATCH(FloatFold)(primitive) : nullptr;
}

}  // namespace opzero::host
#endif
