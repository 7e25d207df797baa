// Vectors of float32 to and from a Matrix's dtypes, on every target.
#if defined(OPZ_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPZ_VECTORS_INL_H
#undef OPZ_VECTORS_INL_H
#else
#define OPZ_VECTORS_INL_H
#endif

#include <algorithm>
#include <array>
#include <type_traits>

#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"
#include "opdev/graph/element.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {

#if !OPZ_SIMD
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, kGranule>;
using Vector = hn::Vec<Floats>;
inline constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Splat(float x) { return hn::Set(Floats(), x); }
#endif

// Where Highway has to emulate float16, it loses infinities and NaN.
template <typename T>
HWY_INLINE Vector LoadVector(const T* from) {
#if OPZ_SIMD
  return Read<T>(reinterpret_cast<const std::byte*>(from));
#else
  if constexpr (std::is_same_v<T, float>) return hn::LoadU(Floats(), from);
  std::array<float, kLanes> lanes;
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = element::Cast<float>(from[i]);
  return hn::LoadU(Floats(), lanes.data());
#endif
}

template <typename T>
HWY_INLINE void StoreVector(Vector x, T* to) {
#if OPZ_SIMD
  Write<T>(x, reinterpret_cast<std::byte*>(to), false);
#else
  if constexpr (std::is_same_v<T, float>) return hn::StoreU(x, Floats(), to);
  std::array<float, kLanes> lanes;
  hn::StoreU(x, Floats(), lanes.data());
  for (int64_t i = 0; i < kLanes; ++i) to[i] = element::Cast<T>(lanes[i]);
#endif
}

// Adds up the runs of four lanes.
template <typename V>
HWY_INLINE void StoreQuadSums(V quads, float* to) {
  const hn::DFromV<V> d;
  if constexpr (hn::MaxLanes(d) == 4) {
    hn::StoreU(quads, d, to);
  } else {
    const hn::Half<decltype(d)> half;
    StoreQuadSums(hn::Add(hn::LowerHalf(half, quads), hn::UpperHalf(half, quads)), to);
  }
}

// Left to itself, GCC reorders the steps of an unrolled loop, and moves and spills the sums.
// With kOnce, `b` has no other use, and so may stay in memory.
template <bool kOnce = false, typename V>
HWY_INLINE void AddProductTo(V& sum, V a, V b) {
#if OPZ_SIMD
  if constexpr (kOnce) {  // NOLINT(bugprone-branch-clone): the constraints differ.
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "vm"(b.raw));
  } else {
    asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// The sum of each vector's lanes.
template <typename V>
HWY_INLINE void StoreLaneSums(V a, V b, V c, V e, float* to) {
  const hn::DFromV<V> d;
  const auto add_interleaved = [d](auto units, V first, V second) HWY_ATTR {
    const auto x = hn::BitCast(units, first);
    const auto y = hn::BitCast(units, second);
    return hn::Add(hn::BitCast(d, hn::InterleaveLower(units, x, y)),
                   hn::BitCast(d, hn::InterleaveUpper(units, x, y)));
  };
  StoreQuadSums(add_interleaved(hn::Repartition<uint64_t, decltype(d)>(), add_interleaved(d, a, b),
                                add_interleaved(d, c, e)),
                to);
}

// Whether the next tile should have so many rows. One of under four is slow, so none is left over.
constexpr bool TakesTile(int64_t rows_left, int rows) {
  return rows_left == rows || rows_left >= rows + std::min(rows - 1, 4);
}

// Calls `visit.operator()<T>()` with the type of a Matrix's elements.
template <typename Visitor>
HWY_INLINE void VisitMatrixType(op::DataType dtype, const Visitor& visit) {
  if (dtype == op::DataType::kFloat16) {
    visit.template operator()<element::Half>();
  } else if (dtype == op::DataType::kBFloat16) {
    visit.template operator()<element::BFloat16>();
  } else {
    visit.template operator()<float>();
  }
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // OPZ_VECTORS_INL_H
