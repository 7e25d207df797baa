// Pooling, unfolding and resizing. Neighbouring threads write neighbouring elements.
#pragma once

// clang-format off
#include "opzero/lines.cuh"
#include "opzero/taps.inc"
#include "opzero/window_arguments.inc"
// clang-format on

__forceinline__ Place Moved(const Place& from, const Place& step, int64_t times) {
  return {from.plane + step.plane * times, from.out + step.out * times,
          from.indices + step.indices * times, from.row + step.row * times,
          from.column + step.column * times};
}

template <typename Visit>
__forceinline__ void ForEachPlace(const Places& places, Visit visit) {
  if (Item() >= places.threads) return;
  const Division inner = Divide(Item(), places.extents[0]);
  Place place = Moved(places.origin, places.steps[0], inner.remainder);
  int64_t number = inner.quotient;
#pragma unroll 1
  for (int axis = 1; axis < places.rank; ++axis) {
    const Division split = Divide(number, places.extents[axis]);
    place = Moved(place, places.steps[axis], split.remainder);
    number = split.quotient;
  }
  const auto team = static_cast<int64_t>(places.extents[0].value);
  const Place step = Moved({}, places.steps[0], team);
  for (int64_t at = inner.remainder; at < places.length; at += team) {
    visit(place);
    place = Moved(place, step, 1);
  }
}

template <typename T>
__forceinline__ T At(const Planes& x, int64_t plane, int64_t row, int64_t column) {
  return static_cast<const T*>(x.address)[plane + row * x.row_step + column * x.column_step];
}

// Adds each row of taps and then the rows, as the host does.
template <typename T, typename Wide>
__forceinline__ Wide Average(const PoolArguments& p, int64_t plane, Taps rows, Taps columns) {
  Wide total = 0;
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    Wide sum = 0;
    for (int64_t column = columns.first; column < columns.first + columns.count; ++column) {
      sum += Cast<Wide>(At<T>(p.x, plane, row, column));
    }
    total += sum;
  }
  return total / static_cast<Wide>(p.divisor != 0 ? p.divisor : rows.weight * columns.weight);
}

template <typename T, typename Wide, bool kIndexed>
__forceinline__ Wide Maximum(const PoolArguments& p, const Place& place, Taps rows, Taps columns) {
  constexpr uint32_t kMinusInfinity = 0xFF800000;
  Wide result = BitCast<float>(kMinusInfinity);
  int64_t best = rows.first * p.across.length + columns.first;
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t row = rows.first + i * p.down.dilation;
    for (int64_t j = 0; j < columns.count; ++j) {
      const int64_t column = columns.first + j * p.across.dilation;
      const Wide tap = Cast<Wide>(At<T>(p.x, place.plane, row, column));
      if constexpr (!kIndexed) {
        result = Max(result, tap);
      } else if (tap > result || tap != tap) {
        result = tap;
        best = row * p.across.length + column;
      }
    }
  }
  if (kIndexed && p.wide_indices) static_cast<int64_t*>(p.indices)[place.indices] = best;
  if (kIndexed && !p.wide_indices) {
    static_cast<int32_t*>(p.indices)[place.indices] = static_cast<int32_t>(best);
  }
  return result;
}

template <typename T, typename Wide>
__forceinline__ void Pool(const PoolArguments& p) {
  ForEachPlace(p.places, [&](const Place& place) {
    const Taps rows = TapsOf(p.down, place.row);
    const Taps columns = TapsOf(p.across, place.column);
    const Wide result = p.averages             ? Average<T, Wide>(p, place.plane, rows, columns)
                        : p.indices != nullptr ? Maximum<T, Wide, true>(p, place, rows, columns)
                                               : Maximum<T, Wide, false>(p, place, rows, columns);
    static_cast<T*>(p.out)[place.out] = Cast<T>(result);
  });
}

template <typename T>
__forceinline__ void Unfold(const UnfoldArguments& p) {
  ForEachPlace(p.places, [&](const Place& place) {
    const bool inside =
        place.row >= 0 && place.row < p.height && place.column >= 0 && place.column < p.width;
    static_cast<T*>(p.out)[place.out] =
        inside ? At<T>(p.x, place.plane, place.row, place.column) : T{};
  });
}

template <typename T>
__forceinline__ void Nearest(const NearestArguments& p) {
  ForEachPlace(p.places, [&](const Place& place) {
    static_cast<T*>(p.out)[place.out] =
        At<T>(p.x, place.plane, NearestOf(p.down, place.row), NearestOf(p.across, place.column));
  });
}
