// A vector's lanes are neighbouring windows, whose results stay in registers over all the taps.
#include "backends/host/families/pool_loops.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <type_traits>

#include "backends/host/families/arithmetic_type.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/pool_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

using enum PoolResult;

// `offset` counts from the window's first tap.
HWY_INLINE void SetIndex(const WindowRun& run, int64_t window, int64_t offset) {
  const int64_t position = run.position + window * run.position_steps.window + offset;
  if (run.indices.size == sizeof(int64_t)) {
    *reinterpret_cast<int64_t*>(run.indices.At(window)) = position;
  } else {
    *reinterpret_cast<int32_t*>(run.indices.At(window)) = static_cast<int32_t>(position);
  }
}

HWY_INLINE int64_t OffsetOf(const WindowRun::Steps& steps, int64_t row, int64_t column) {
  return row * steps.row + column * steps.column;
}

template <typename T, PoolResult kResult>
void PoolOneByOne(const WindowRun& run) {
  using Wide = std::conditional_t<kIsHalf<T>, float, T>;
  for (int64_t window = 0; window < run.count; ++window) {
    const T* taps = reinterpret_cast<const T*>(run.in) + window * run.steps.window;
    Wide result = kResult == kAverage ? 0 : -std::numeric_limits<Wide>::infinity();
    int64_t best = 0;
    for (int64_t row = 0; row < run.rows; ++row) {
      Wide sum = 0;
#pragma GCC novector
      for (int64_t column = 0; column < run.columns; ++column) {
        const auto tap = element::Cast<Wide>(taps[OffsetOf(run.steps, row, column)]);
        if constexpr (kResult == kAverage) {
          sum += tap;
        } else if constexpr (kResult == kMax) {
          result = element::Max(result, tap);
        } else if (tap > result || std::isnan(tap)) {
          result = tap;
          best = OffsetOf(run.position_steps, row, column);
        }
      }
      if constexpr (kResult == kAverage) result += sum;
    }
    if constexpr (kResult == kAverage) result /= static_cast<Wide>(run.divisor);
    if constexpr (kResult == kMaxAndIndex) SetIndex(run, window, best);
    *reinterpret_cast<T*>(run.out.At(window)) = element::Cast<T>(result);
  }
}

#if OPZ_SIMD
// With a spacing of 2, two loads that end at the last tap are blended. That leaves the first half
// of the windows in the even lanes and the second in the odd ones, until InOrder.
template <typename T, int kSpacing>
HWY_INLINE Vector ReadTaps(const T* first) {
  const Vector low = Read<T>(reinterpret_cast<const std::byte*>(first));
  if constexpr (kSpacing == 1) return low;
  return hn::OddEven(Read<T>(reinterpret_cast<const std::byte*>(first + kLanes - 1)), low);
}

template <int kSpacing, typename V>
HWY_INLINE V InOrder(V lanes) {
  if constexpr (kSpacing == 1) return lanes;
  const hn::DFromV<V> d;
  return hn::ConcatLowerLower(d, hn::ConcatOdd(d, lanes, lanes), hn::ConcatEven(d, lanes, lanes));
}

template <typename T>
HWY_INLINE void WriteResults(Vector results, const Strided& out) {
  if (out.stride == 1) {
    Write<T>(results, out.data, /*stream=*/false);
    return;
  }
  std::array<std::byte, kLanes * sizeof(T)> lanes;
  Write<T>(results, lanes.data(), /*stream=*/false);
  for (int64_t i = 0; i < kLanes; ++i) std::memcpy(out.At(i), &lanes[i * sizeof(T)], sizeof(T));
}

// SetIndex for a vector's worth of windows.
HWY_INLINE void SetIndices(const WindowRun& run, int64_t window, hn::Vec<Like<int32_t>> offsets) {
  const Like<int32_t> ints;
  if (run.indices.stride != 1) {
    std::array<int32_t, kLanes> each;
    hn::StoreU(offsets, ints, each.data());
    for (int64_t i = 0; i < kLanes; ++i) SetIndex(run, window + i, each[i]);
    return;
  }
  const auto step = static_cast<int32_t>(run.position_steps.window);
  const auto first = static_cast<int32_t>(run.position + window * step);
  const auto positions =
      hn::Add(offsets, hn::MulAdd(hn::Iota(ints, 0), hn::Set(ints, step), hn::Set(ints, first)));
  std::byte* to = run.indices.At(window);
  if (run.indices.size == sizeof(int32_t)) return Put(positions, to, /*stream=*/false);
  const hn::Repartition<int64_t, Floats> wide;
  Put(hn::PromoteLowerTo(wide, positions), to, /*stream=*/false);
  Put(hn::PromoteUpperTo(wide, positions), to + kLanes / 2 * sizeof(int64_t), /*stream=*/false);
}

// Several vectors at once hide the latency of a tap. The last ones overlap those before.
template <typename T, PoolResult kResult, int kSpacing, int kVectors = 1>
void PoolByVectors(const WindowRun& shared) {
  constexpr int64_t kWindows = kVectors * kLanes;
  const WindowRun run = shared;  // No store can change a copy.
  const Like<int32_t> ints;
  for (int64_t next = 0; next < run.count; next += kWindows) {
    const int64_t window = std::min(next, run.count - kWindows);
    const T* taps = reinterpret_cast<const T*>(run.in) + window * kSpacing;
    Vector results[kVectors];
    hn::Vec<Like<int32_t>> best[kVectors];
    for (int i = 0; i < kVectors; ++i) {
      results[i] = Splat(kResult == kAverage ? 0 : -std::numeric_limits<float>::infinity());
      best[i] = hn::Zero(ints);
    }
    for (int64_t row = 0; row < run.rows; ++row) {
      Vector sums[kVectors];
      for (Vector& sum : sums) sum = Splat(0);
      for (int64_t column = 0; column < run.columns; ++column) {
        const T* first = taps + OffsetOf(run.steps, row, column);
        const auto offset = static_cast<int32_t>(OffsetOf(run.position_steps, row, column));
        for (int i = 0; i < kVectors; ++i) {
          const Vector tap = ReadTaps<T, kSpacing>(first + i * kLanes * kSpacing);
          if constexpr (kResult == kAverage) {
            sums[i] = hn::Add(sums[i], tap);
          } else if constexpr (kResult == kMax) {
            results[i] = Maximum(results[i], tap);
          } else {
            const Mask wins = hn::Or(hn::Gt(tap, results[i]), hn::IsNaN(tap));
            results[i] = hn::IfThenElse(wins, tap, results[i]);
            best[i] = hn::IfThenElse(hn::RebindMask(ints, wins), hn::Set(ints, offset), best[i]);
          }
        }
      }
      if constexpr (kResult == kAverage) {
        for (int i = 0; i < kVectors; ++i) results[i] = hn::Add(results[i], sums[i]);
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (kResult == kAverage) {
        results[i] = hn::Div(results[i], Splat(static_cast<float>(run.divisor)));
      } else if constexpr (kResult == kMaxAndIndex) {
        SetIndices(run, window + i * kLanes, InOrder<kSpacing>(best[i]));
      }
      WriteResults<T>(InOrder<kSpacing>(results[i]), run.out.From(window + i * kLanes));
    }
  }
}
#endif

template <typename T, PoolResult kResult>
void Pool(const WindowRun& run) {
#if OPZ_SIMD
  if constexpr (!std::is_same_v<T, double>) {
    const WindowRun::Steps& steps = run.position_steps;
    const bool fits =
        kResult != kMaxAndIndex || run.position + (run.count - 1) * steps.window +
                                           OffsetOf(steps, run.rows - 1, run.columns - 1) <=
                                       INT32_MAX;
    if (run.count >= kLanes && fits) {
      if constexpr (kResult == kMaxAndIndex) {
        constexpr int kSeveral = 4;
        if (run.steps.window == 1 && run.count >= kSeveral * kLanes) {
          return PoolByVectors<T, kResult, 1, kSeveral>(run);
        }
      }
      if (run.steps.window == 1) return PoolByVectors<T, kResult, 1>(run);
      if (run.steps.window == 2) return PoolByVectors<T, kResult, 2>(run);
    }
  }
#endif
  PoolOneByOne<T, kResult>(run);
}

}  // namespace

PoolLoop PoolLoopFor(op::DataType dtype, PoolResult result) {
  return element::VisitType(dtype, [result]<typename T>() -> PoolLoop {
    if constexpr (kIsHalf<T> || element::kIsFloat<T>) {
      if (result == kAverage) return Pool<T, kAverage>;
      return result == kMax ? Pool<T, kMax> : Pool<T, kMaxAndIndex>;
    }
    return nullptr;
  });
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(PoolLoopFor);

PoolLoop FindPoolLoop(op::DataType dtype, PoolResult result) {
  return HWY_DYNAMIC_DISPATCH(PoolLoopFor)(dtype, result);
}

}  // namespace opzero::host
#endif
