// Makes a loop of a function on float32 vectors, converting on the way in and out.
#if defined(OPZ_SIMD_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPZ_SIMD_LOOP_INL_H
#undef OPZ_SIMD_LOOP_INL_H
#else
#define OPZ_SIMD_LOOP_INL_H
#endif

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "backends/host/loops/loop.h"
#include "hwy/highway.h"
#include "opdev/graph/element.h"

#if OPZ_SIMD
HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using element::BFloat16;
using element::Bool;
using element::Half;

using Floats = hn::CappedTag<float, kGranule>;
template <typename T>
using Like = hn::Rebind<T, Floats>;
using Vector = hn::Vec<Floats>;
using IntegerVector = hn::Vec<Like<int32_t>>;
using Mask = hn::Mask<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Splat(float x) { return hn::Set(Floats(), x); }
HWY_INLINE IntegerVector SplatInteger(int32_t x) { return hn::Set(Like<int32_t>(), x); }
HWY_INLINE IntegerVector Integers(Vector x) { return hn::BitCast(Like<int32_t>(), x); }
HWY_INLINE Vector FromBits(IntegerVector bits) { return hn::BitCast(Floats(), bits); }
HWY_INLINE Vector ToFloats(IntegerVector x) { return hn::ConvertTo(Floats(), x); }
HWY_INLINE Vector OnesWhere(Mask mask) { return hn::VecFromMask(Floats(), mask); }

HWY_INLINE IntegerVector MinUnsigned(IntegerVector a, IntegerVector b) {
  const Like<uint32_t> d;
  return hn::BitCast(Like<int32_t>(), hn::Min(hn::BitCast(d, a), hn::BitCast(d, b)));
}

// The entries that the two lowest bits of each lane name.
HWY_INLINE Vector Pick(const std::array<float, 4>& table, IntegerVector index) {
  const IntegerVector bytes = hn::Add(
      hn::Mul(hn::And(index, SplatInteger(3)), SplatInteger(0x04040404)), SplatInteger(0x03020100));
  return FromBits(hn::TableLookupBytes(Integers(hn::LoadDup128(Floats(), table.data())), bytes));
}

#define OPZ_VECTOR_FUNCTION HWY_INLINE
#include "backends/host/loops/vector_math.inc"

template <typename T>
HWY_INLINE auto LoadAs(const std::byte* from) {
  return hn::LoadU(Like<T>(), reinterpret_cast<const T*>(from));
}

template <typename V>
HWY_INLINE void Put(V value, std::byte* to, bool stream) {
  const hn::DFromV<V> d;
  auto* lanes = reinterpret_cast<hn::TFromV<V>*>(to);
  if constexpr (d.MaxBytes() >= 16) {
    if (stream) {
      hn::Stream(value, d, lanes);
      return;
    }
  }
  hn::StoreU(value, d, lanes);
}

// Byte indices that put 16-bit element i in the upper half of lane i, and zeros in the lower.
alignas(32) inline constexpr std::array<uint32_t, 8> kUpperHalves = {
    0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};

// element::Cast<float> of a vector's worth of T.
template <typename T>
HWY_INLINE Vector Read(const std::byte* from) {
  const Floats d;
  if constexpr (std::is_same_v<T, float>) {
    return LoadAs<float>(from);
  } else if constexpr (std::is_same_v<T, Half>) {
    return hn::PromoteTo(d, hn::BitCast(Like<hwy::float16_t>(), LoadAs<uint16_t>(from)));
  } else if constexpr (std::is_same_v<T, BFloat16> && kLanes == 8) {
    // One shuffle within blocks, where widening and shifting take three steps.
    const hn::Repartition<uint8_t, Floats> bytes;
    return hn::BitCast(
        d, hn::TableLookupBytesOr0(hn::LoadDup128(bytes, reinterpret_cast<const uint8_t*>(from)),
                                   hn::LoadU(Like<uint32_t>(), kUpperHalves.data())));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d,
                       hn::ShiftLeft<16>(hn::PromoteTo(Like<uint32_t>(), LoadAs<uint16_t>(from))));
  } else if constexpr (std::is_same_v<T, Bool>) {
    return hn::Min(Read<uint8_t>(from), Splat(1));
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return hn::ConvertTo(d, LoadAs<int32_t>(from));
  } else if constexpr (std::is_same_v<T, double>) {
    const hn::Half<Floats> half;
    const hn::Repartition<double, Floats> wide;
    const auto* lanes = reinterpret_cast<const double*>(from);
    return hn::Combine(d, hn::DemoteTo(half, hn::LoadU(wide, lanes + kLanes / 2)),
                       hn::DemoteTo(half, hn::LoadU(wide, lanes)));
  } else {
    return hn::ConvertTo(d, hn::PromoteTo(Like<int32_t>(), LoadAs<T>(from)));
  }
}

// element::Cast<T> of each lane.
template <typename T>
HWY_INLINE void Write(Vector x, std::byte* to, bool stream) {
  if constexpr (std::is_same_v<T, float>) {
    Put(x, to, stream);
  } else if constexpr (std::is_same_v<T, Half>) {
    Put(hn::BitCast(Like<uint16_t>(), hn::DemoteTo(Like<hwy::float16_t>(), x)), to, stream);
  } else if constexpr (std::is_same_v<T, BFloat16> && kLanes == 16) {
    // One permutation, where shifting and narrowing take three steps.
    const hn::Repartition<uint16_t, Floats> packed;
    const auto halves = hn::BitCast(packed, RoundToBFloat16(x));
    Put(hn::LowerHalf(hn::ConcatOdd(packed, halves, halves)), to, stream);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto bits = hn::BitCast(Like<uint32_t>(), RoundToBFloat16(x));
    const auto upper = hn::BitCast(Like<int32_t>(), hn::ShiftRight<16>(bits));
    Put(hn::DemoteTo(Like<uint16_t>(), upper), to, stream);
  } else if constexpr (std::is_same_v<T, Bool>) {
    const auto truth = hn::IfThenZeroElse(hn::RebindMask(Like<int32_t>(), hn::Eq(x, Splat(0))),
                                          hn::Set(Like<int32_t>(), 1));
    Put(hn::DemoteTo(Like<uint8_t>(), truth), to, stream);
  } else if constexpr (std::is_same_v<T, double>) {
    const hn::Repartition<double, Floats> wide;
    Put(hn::PromoteLowerTo(wide, x), to, stream);
    Put(hn::PromoteUpperTo(wide, x), to + kLanes / 2 * sizeof(double), stream);
  } else {
    // Both conversions saturate.
    const auto whole = hn::ConvertTo(Like<int32_t>(), hn::IfThenZeroElse(hn::IsNaN(x), x));
    if constexpr (std::is_same_v<T, int32_t>) {
      Put(whole, to, stream);
    } else {
      Put(hn::DemoteTo(Like<T>(), whole), to, stream);
    }
  }
}

// Two vectors of bfloat16 pack into one for the price of packing either.
template <typename T>
constexpr bool kWritesPairs = std::is_same_v<T, BFloat16> && 2 * kLanes == kGranule;

HWY_INLINE void WritePair(Vector first, Vector second, std::byte* to, bool stream) {
  const hn::Repartition<uint16_t, Floats> packed;
  auto lower = RoundNumberToBFloat16(first);
  auto upper = RoundNumberToBFloat16(second);
  if (HWY_UNLIKELY(!hn::AllFalse(Floats(), hn::IsEitherNaN(first, second)))) {
    lower = RoundToBFloat16(first);
    upper = RoundToBFloat16(second);
  }
  Put(hn::ConcatOdd(packed, hn::BitCast(packed, upper), hn::BitCast(packed, lower)), to, stream);
}

HWY_INLINE void Advance(Source& source) { source.data += source.advance; }

// Brings a line to the second-level cache, leaving the first to the registers.
HWY_INLINE void PrefetchAndAdvance(Source& ahead) {
  __builtin_prefetch(ahead.data, 0, 2);
  Advance(ahead);
}

template <auto kFunction, typename Out, typename A, typename B = void, typename C = void>
HWY_FLATTEN void SimdLoop(const Operands& operands, int64_t granules) {
  std::byte* out = operands.out;
  Source a = operands.in[0];
  Source b = operands.in[1];
  Source c = operands.in[2];
  Source ahead = operands.ahead;
  const bool stream = operands.stream;
  const auto at = [&](int64_t i) HWY_ATTR {
    const Vector first = Read<A>(a.data + i * sizeof(A));
    if constexpr (std::is_void_v<B>) {
      return kFunction(first);
    } else if constexpr (std::is_void_v<C>) {
      return kFunction(first, Read<B>(b.data + i * sizeof(B)));
    } else {
      return kFunction(first, Read<B>(b.data + i * sizeof(B)), Read<C>(c.data + i * sizeof(C)));
    }
  };
  for (; granules > 0; --granules, out += kGranule * sizeof(Out)) {
    if constexpr (kWritesPairs<Out>) {
      WritePair(at(0), at(kLanes), out, stream);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kGranule; i += kLanes) {
        Write<Out>(at(i), out + i * sizeof(Out), stream);
      }
    }
    PrefetchAndAdvance(ahead);
    Advance(a);
    Advance(b);
    Advance(c);
  }
}

HWY_INLINE Vector Sum(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector Product(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector Difference(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector Quotient(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector Negation(Vector x) { return hn::Neg(x); }

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // OPZ_SIMD
#endif  // OPZ_SIMD_LOOP_INL_H
