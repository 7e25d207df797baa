// How the kernels for products and convolutions find, read and write their elements.
#pragma once

// clang-format off
#include "opzero/prelude.cuh"
#include "opzero/parameters.inc"
#include "opzero/actions.inc"
#include "opzero/contraction.inc"
// clang-format on

// Divides `number`, and returns the remainder.
__forceinline__ int64_t TakeDigit(int64_t& number, const Divisor& by) {
  const uint64_t whole = number;
  number = (MulHigh(whole, by.multiplier) + whole) >> static_cast<int>(by.shift);
  return whole - number * by.value;
}

template <int kCapacity>
__forceinline__ int64_t OffsetOf(int64_t number, const Axes<kCapacity>& axes,
                                 const int64_t* strides) {
  int64_t offset = 0;
  int axis = 0;
#pragma unroll 1
  for (; axis + 1 < axes.rank; ++axis)
    offset += TakeDigit(number, axes.extents[axis]) * strides[axis];
  return offset + number * strides[axis];
}

struct Piece {
  int64_t batch;
  int64_t row;
  int64_t column;
};

__forceinline__ Piece PieceAt(const Contraction& p, int64_t number) {
  const int64_t row = TakeDigit(number, p.row_parts);
  const int64_t column = TakeDigit(number, p.column_parts);
  return {p.first_batch + number, row, column};
}

// Loading and widening are apart, so that a thread can have several loads in flight.
__forceinline__ uint32_t LoadBits(const Term& term, int64_t offset) {
  return term.storage == Storage::kFloat32 ? static_cast<const uint32_t*>(term.address)[offset]
                                           : static_cast<const uint16_t*>(term.address)[offset];
}

__forceinline__ float Widen(const Term& term, uint32_t bits) {
  if (term.storage == Storage::kFloat16) return ToFloat(Half{static_cast<uint16_t>(bits)});
  return BitCast<float>(term.storage == Storage::kFloat32 ? bits : bits << 16);
}

// What a row or a depth adds to the offset in `a`, and to the position along each window.
struct Share {
  int64_t offset;
  int64_t positions[kSpaceAxes];
};

template <bool kWindows, bool kOfRow>
__forceinline__ Share ShareOf(const Contraction& p, int64_t number) {
  const int64_t* strides = kOfRow ? p.a.row : p.a.depth;
  Share share = {};
  if constexpr (kWindows) {
#pragma unroll
    for (int axis = 0; axis < kSpaceAxes; ++axis) {
      const Window& window = p.windows[axis];
      const int64_t digit = TakeDigit(number, (kOfRow ? p.rows : p.depths).extents[axis]);
      share.positions[axis] =
          kOfRow ? digit * window.row_step + window.shift : digit * window.depth_step;
    }
  }
  share.offset = number * strides[kWindows ? kSpaceAxes : 0];
  return share;
}

template <bool kWindows>
__forceinline__ uint32_t LoadA(const Contraction& p, int64_t start, const Share& row,
                               const Share& depth) {
  int64_t offset = start + row.offset + depth.offset;
  if constexpr (kWindows) {
#pragma unroll
    for (int axis = 0; axis < kSpaceAxes; ++axis) {
      const Window& window = p.windows[axis];
      int64_t position = row.positions[axis] + depth.positions[axis];
      if (position < 0) return 0;
      if (window.spacing.value > 1 && TakeDigit(position, window.spacing) != 0) return 0;
      if (position >= window.length) return 0;
      offset += position * window.stride;
    }
  }
  return LoadBits(p.a, offset);
}

// Applies the epilogue to a sum, and stores it.
__forceinline__ void Finish(const Contraction& p, const Piece& at, float value) {
  const auto offset_in = [&](const Term& term) {
    return OffsetOf(at.batch, p.batches, term.batch) + OffsetOf(at.row, p.rows, term.row) +
           at.column * term.column;
  };
#pragma unroll 1
  for (int i = 0; i < p.step_count; ++i) {
    const Step& step = p.steps[i];
    if (step.action == Action::kRelu) {
      value = value <= 0 ? 0 : value;  // Keeps NaN, and makes -0 positive.
    } else {
      const float other = Widen(step.term, LoadBits(step.term, offset_in(step.term)));
      value = step.action == Action::kAdd ? value + other : value * other;
    }
  }
  const int64_t offset = offset_in(p.out);
  if (p.out.storage == Storage::kFloat32) {
    static_cast<float*>(p.out.address)[offset] = value;
  } else {
    static_cast<uint16_t*>(p.out.address)[offset] =
        p.out.storage == Storage::kFloat16 ? ToHalf(value).bits : ToBFloat16(value).bits;
  }
}

// Item `index` of an array that must stay in registers.
template <int kCount>
__forceinline__ float Pick(const float (&values)[kCount], int index) {
  float value = values[0];
#pragma unroll
  for (int i = 1; i < kCount; ++i) value = i == index ? values[i] : value;
  return value;
}
