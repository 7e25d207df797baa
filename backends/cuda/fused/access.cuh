// Where a point lies in an operand, and how lanes are read and written.
#pragma once

#include "opzero/domain.cuh"

struct Place {
  Wrapped position;
  bool inside;
};

// An access whose lanes lie along kAxis. A "line" is its place without that axis's share.
template <typename T, Walk kWalk, int kAxis, uint32_t kPads, bool kOutside>
struct Accessor {
  __forceinline__ Place Advance(Place place, int axis, Index coordinate) const {
    const auto kind = static_cast<PadKind>(kPads >> axis * kPadBits & ((1 << kPadBits) - 1));
    auto at = static_cast<Wrapped>(coordinate);
    if (kind != PadKind::kNone) {
      const auto length = static_cast<Wrapped>(pads[axis].length);
      at = static_cast<Wrapped>(pads[axis].start) + static_cast<Wrapped>(pads[axis].step) * at;
      const bool before = static_cast<Index>(at) < 0;
      const bool in_range = at < length;
      Wrapped mapped = before ? 0 : length - 1;
      if (kind == PadKind::kReflect) mapped = (before ? 0 : 2 * length - 2) - at;
      if (kind == PadKind::kSymmetric) mapped = (before ? 0 : 2 * length) - 1 - at;
      if (kind == PadKind::kCircular) mapped = before ? at + length : at - length;
      if (kind == PadKind::kConstant) place.inside &= in_range;
      at = in_range ? at : mapped;
    }
    place.position += at * static_cast<Wrapped>(operand.strides[axis]);
    return place;
  }

  __forceinline__ Place Line(const Point& point) const {
    Place place = {0, !kOutside};
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) {
      if (axis != kAxis) place = Advance(place, axis, point.at[axis]);
    }
    return place;
  }

  __forceinline__ Place At(Place line, Index coordinate) const {
    if constexpr (kWalk == Walk::kDense) return {line.position + coordinate, line.inside};
    return Advance(line, kAxis, coordinate);
  }

  // For an access that is the same in every lane.
  __forceinline__ Place Once(const Point& point) const { return At(Line(point), 0); }

  __forceinline__ int64_t Position(Place place) const {
    return operand.offset + static_cast<Index>(place.position);
  }

  // The place that a gather's index leads to.
  __forceinline__ Place Follow(Place place, int64_t index, bool live, uint32_t& fault) const {
    if (index < 0 && operand.gather_wraps) index += operand.gather_length;
    const bool valid = static_cast<uint64_t>(index) < static_cast<uint64_t>(operand.gather_length);
    live &= place.inside;
    if (live && !valid && operand.gather_fault != 0) fault = operand.gather_fault;
    const auto step = static_cast<Wrapped>(index) * static_cast<Wrapped>(operand.gather_stride);
    return {place.position + step, live && valid};
  }

  __forceinline__ T* Address(Place place) const {
    return reinterpret_cast<T*>(operand.address) + static_cast<Index>(place.position);
  }

  __forceinline__ T Read(Place place, T fill) const {
    return place.inside ? *Address(place) : fill;
  }

  // Lanes beyond the extent get some value too, so that arithmetic needs no guard.
  template <bool kWhole>
  __forceinline__ void Load(Pack<T>& pack, Place line, const Span& span, T fill) const {
    if (kWhole && kWalk == Walk::kDense && line.inside) {
      const T* address = Address(At(line, span.At(0)));
#pragma unroll
      for (int lane = 0; lane < kLanes; lane += kVector) {
        // Reading the first vector again is cheaper than a branch, which would hold up later loads.
        const int step = lane == 0 || lane >= span.count ? 0 : lane / kVector * span.vector_step;
        LoadVector<kVector>(&pack[lane], address + step);
      }
    } else {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        Place place = At(line, span.At(lane));
        place.inside &= lane < span.count;
        pack[lane] = Read(place, fill);
      }
    }
  }

  __forceinline__ void Store(const Pack<T>& pack, Place line, const Span& span) const {
    if (kWalk == Walk::kDense && span.whole) {
#pragma unroll
      for (int lane = 0; lane < kLanes; lane += kVector) {
        if (lane < span.count) StoreVector<kVector>(Address(At(line, span.At(lane))), &pack[lane]);
      }
    } else {
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        if (lane < span.count) *Address(At(line, span.At(lane))) = pack[lane];
      }
    }
  }

  const Operand& operand;
  const Pad* pads;
};
