// Kernels for outputs too narrow to fill a tile. A few threads share each sum.
#pragma once

#include "opzero/contraction.cuh"

__forceinline__ int64_t ThreadNumber() { return int64_t{blockIdx.x} * kBlockThreads + threadIdx.x; }

__forceinline__ float SumOverTeam(float sum, int team) {
  for (int distance = team / 2; distance > 0; distance /= 2) sum += ShuffleXor(sum, distance);
  return sum;
}

// A team for each element of the output, with any strides and dtypes.
template <bool kWindows>
__forceinline__ void Dots(const Contraction& p) {
  constexpr int kLongestChain = 64;
  const int team = 1 << p.team_bits;
  const int member = threadIdx.x & (team - 1);
  const int64_t number = ThreadNumber() >> p.team_bits;
  const int64_t depths = number < p.pieces ? p.depths.count : 0;
  const Piece at = PieceAt(p, number);
  const Share row = ShareOf<kWindows, true>(p, at.row);
  const int64_t a_start = OffsetOf(at.batch, p.batches, p.a.batch);
  const int64_t b_start = OffsetOf(at.batch, p.batches, p.b.batch) + at.column * p.b.column;

  float sum = 0;
  for (int64_t depth = member; depth < depths;) {
    float part = 0;
#pragma unroll 1
    for (int i = 0; i < kLongestChain && depth < depths; ++i, depth += team) {
      const uint32_t a = LoadA<kWindows>(p, a_start, row, ShareOf<kWindows, false>(p, depth));
      const uint32_t b = LoadBits(p.b, b_start + OffsetOf(depth, p.depths, p.b.depth));
      part = fmaf(Widen(p.a, a), Widen(p.b, b), part);
    }
    sum += part;
  }
  sum = SumOverTeam(sum, team);
  if (member == 0 && number < p.pieces) Finish(p, at, sum);
}

constexpr int kRunLength = 8;

// The run that starts at `from`, with zeros after its first `count` elements.
template <typename T>
__forceinline__ void LoadRun(T (&values)[kRunLength], const T* from, int64_t count) {
  if (count >= kRunLength && reinterpret_cast<uint64_t>(from) % 16 == 0) {
    LoadVector<kRunLength>(values, from);
    return;
  }
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) values[i] = i < count ? from[i] : T{};
}

// Up to kFewRows rows of float32 times 16-bit weights, both contiguous along the depth. A warp
// reads a column of the weights once, 16 bytes to a thread. Alignment does not change the sums.
template <typename Weight>
__forceinline__ void FewRows(const Contraction& p) {
  const int lane = threadIdx.x % kWarpSize;
  const int64_t number = ThreadNumber() / kWarpSize;
  if (number >= p.pieces) return;
  const Piece at = PieceAt(p, number);
  const float* a =
      static_cast<const float*>(p.a.address) + OffsetOf(at.batch, p.batches, p.a.batch);
  const Weight* b = static_cast<const Weight*>(p.b.address) +
                    OffsetOf(at.batch, p.batches, p.b.batch) + at.column * p.b.column;

  float sums[kFewRows] = {};
  for (int64_t depth = lane * kRunLength; depth < p.depths.count; depth += kWarpSize * kRunLength) {
    Weight weights[kRunLength];
    LoadRun(weights, b + depth, p.depths.count - depth);
#pragma unroll
    for (int row = 0; row < kFewRows; ++row) {
      if (row >= p.rows.count) break;
      float values[kRunLength];
      LoadRun(values, a + row * p.a.row[0] + depth, p.depths.count - depth);
      float part = 0;
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) part = fmaf(values[i], ToFloat(weights[i]), part);
      sums[row] += part;
    }
  }
#pragma unroll
  for (int row = 0; row < kFewRows; ++row) {
    if (row < p.rows.count) sums[row] = SumOverTeam(sums[row], kWarpSize);
  }
  if (lane < p.rows.count) Finish(p, {at.batch, lane, at.column}, Pick(sums, lane));
}
