// Which points a thread visits. The includer defines Index, a signed integer that holds every
// coordinate and position, and the constants kRank, kReducedAxes, kLanes and kVector.
#pragma once

// Position arithmetic wraps, so it may run on lanes that lie beyond the extent.
using Wrapped = decltype(Wrapping(Index{}));

constexpr int kLastAxis = kRank - 1;
constexpr uint32_t kKeptAxes = ((1U << kRank) - 1) & ~kReducedAxes;

// A value for each lane of a thread.
template <typename T>
struct Pack {
  __forceinline__ T& operator[](int lane) { return lanes[lane]; }
  __forceinline__ const T& operator[](int lane) const { return lanes[lane]; }

  T lanes[kLanes];
};

template <typename T>
__forceinline__ T ScalarAs(const ScalarWords& scalar) {
  T value;
  memcpy(&value, &scalar, sizeof value);
  return value;
}

__forceinline__ int ThreadBits(int first, int count) {
  return static_cast<int>(threadIdx.x >> first) & ((1 << count) - 1);
}

// A coordinate for each axis, or for an axis with lanes the number of a chunk.
struct Point {
  Index at[kRank];
};

// Sets the coordinates along kAxes to those of their combination `number`.
template <uint32_t kAxes>
__forceinline__ void Decode(const Domain& domain, Wrapped number, Point& point) {
#pragma unroll
  for (int axis = kLastAxis; axis >= 0; --axis) {
    if ((kAxes >> axis & 1) == 0) continue;
    Wrapped rest = 0;
    if ((kAxes & ((1U << axis) - 1)) != 0) {
      const Divisor& count = domain.counts[axis];
      rest = (MulHigh(number, static_cast<Wrapped>(count.multiplier)) + number) >>
             static_cast<int>(count.shift);
      number -= rest * static_cast<Wrapped>(count.value);
    }
    point.at[axis] = static_cast<Index>(number);
    number = rest;
  }
}

// The row of this thread. In a map, a row is one chunk of the last axis.
__forceinline__ Index RowOf(const Domain& domain, Index block) {
  const int bits = domain.lanes.thread_bits + domain.step_bits;
  return (block << (kBlockBits - bits)) + static_cast<Index>(threadIdx.x >> bits);
}

// A thread's lanes within one chunk.
struct Span {
  __forceinline__ Span(const Lanes& lanes, Index chunk, bool live = true) {
    const int bits = lanes.thread_bits;
    const bool consecutive = kVector > 1 && lanes.consecutive;
    origin = chunk * kLanes << bits;
    first = ThreadBits(0, bits) * (consecutive ? kVector : 1);
    lane_step = consecutive ? 1 : 1 << bits;
    vector_step = kVector << bits;

    const Index remaining = live ? static_cast<Index>(lanes.extent) - origin : 0;
    const int left = static_cast<int>(Min<Index>(remaining, kLanes << bits)) - first;
    if (left <= 0) {
      count = 0;
    } else if (consecutive) {
      count = (left / kVector >> bits) * kVector + Min(left & (vector_step - 1), kVector);
    } else {
      count = (left + lane_step - 1) >> bits;
    }
    whole = lanes.aligned && count > 0 && count % kVector == 0;
  }

  __forceinline__ int WithinChunk(int lane) const {
    return first + lane / kVector * vector_step + lane % kVector * lane_step;
  }
  __forceinline__ Index At(int lane) const { return origin + WithinChunk(lane); }

  Index origin;
  int first;
  int lane_step;
  int vector_step;
  int count;   // Lanes from this one on lie beyond the extent.
  bool whole;  // The other lanes make aligned vectors.
};
