// How the families' kernels find their elements. Positions always have 64 bits.
#pragma once

// clang-format off
#include "opzero/prelude.cuh"
#include "opzero/element_math.inc"
#include "opzero/parameters.inc"
#include "opzero/arguments.inc"
// clang-format on

struct Division {
  int64_t quotient;
  int64_t remainder;
};

__forceinline__ Division Divide(uint64_t number, const Divisor& by) {
  const uint64_t quotient = (MulHigh(number, by.multiplier) + number) >> static_cast<int>(by.shift);
  return {static_cast<int64_t>(quotient), static_cast<int64_t>(number - quotient * by.value)};
}

// Where a line starts in each tensor.
struct Starts {
  int64_t of[kMaxLineTensors];
};

__forceinline__ Starts Locate(const Lines& lines, int64_t number, Starts starts = {}) {
#pragma unroll 1
  for (int axis = 0; axis < lines.rank; ++axis) {
    const Division split =
        axis + 1 < lines.rank ? Divide(number, lines.extents[axis]) : Division{0, number};
    number = split.quotient;
#pragma unroll
    for (int tensor = 0; tensor < kMaxLineTensors; ++tensor) {
      starts.of[tensor] += split.remainder * lines.strides[axis][tensor];
    }
  }
  return starts;
}

template <typename T>
__forceinline__ T& At(const Strand& strand, int64_t start, int64_t position) {
  return static_cast<T*>(strand.address)[start + position * strand.step];
}

// This thread's number in the grid.
__forceinline__ int64_t Item() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }

__forceinline__ uint64_t KeyAt(const Pairs& pairs, int64_t at) {
  return pairs.wide ? static_cast<const uint64_t*>(pairs.keys)[at]
                    : static_cast<const uint32_t*>(pairs.keys)[at];
}

__forceinline__ void SetKey(const Pairs& pairs, int64_t at, uint64_t key) {
  if (pairs.wide) {
    static_cast<uint64_t*>(pairs.keys)[at] = key;
  } else {
    static_cast<uint32_t*>(pairs.keys)[at] = static_cast<uint32_t>(key);
  }
}
