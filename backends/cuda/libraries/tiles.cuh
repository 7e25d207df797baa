// A block computes a square of the output, from slabs of both factors in shared memory.
#pragma once

#include "opzero/contraction.cuh"

// The threads form a square, and each has a square of sums.
constexpr int kThreadSide = 16;
constexpr int kSumSide = kTileSide / kThreadSide;
constexpr int kSlabDepth = kThreadSide;
static_assert(kThreadSide * kThreadSide == kBlockThreads);

// The padding spreads a store along the depth over the banks, and keeps rows aligned.
struct __align__(16) Slab {
  float at[kSlabDepth][kTileSide + kSumSide];
};

// A thread's place in a square whose `fast` side runs along neighbouring threads or across them.
struct Seat {
  int fast;
  int other;
};

__forceinline__ Seat SeatOf(bool along_neighbours) {
  const int low = threadIdx.x % kThreadSide;
  const int high = threadIdx.x / kThreadSide;
  return along_neighbours ? Seat{low, high} : Seat{high, low};
}

template <bool kWindows>
__forceinline__ void Tiles(const Contraction& p) {
  __shared__ Slab a_slab;
  __shared__ Slab b_slab;

  const Piece piece = PieceAt(p, blockIdx.x);
  const int64_t first_row = piece.row * kTileSide;
  const int64_t first_column = piece.column * kTileSide;
  const int64_t a_start = OffsetOf(piece.batch, p.batches, p.a.batch);
  const int64_t b_start = OffsetOf(piece.batch, p.batches, p.b.batch);

  // A thread loads one depth of each slab, at kSumSide rows or columns.
  const auto [a_depth, a_row] = SeatOf(p.a_along_depth);
  const auto [b_depth, b_column] = SeatOf(p.b_along_depth);
  const auto [out_row, out_column] = SeatOf(p.out_along_rows);
  Share rows[kSumSide];
#pragma unroll
  for (int i = 0; i < kSumSide; ++i) {
    rows[i] = ShareOf<kWindows, true>(p, first_row + a_row + i * kThreadSide);
  }
  const bool has_sums = first_row + out_row * kSumSide < p.rows.count &&
                        first_column + out_column * kSumSide < p.columns;

  uint32_t a_bits[kSumSide];
  uint32_t b_bits[kSumSide];
  float sums[kSumSide * kSumSide] = {};
  // Each round loads one slab while it multiplies the one before.
  for (int64_t depth = 0;; depth += kSlabDepth) {
    const Share share = ShareOf<kWindows, false>(p, depth + a_depth);
    const int64_t b_offset = b_start + OffsetOf(depth + b_depth, p.depths, p.b.depth);
#pragma unroll
    for (int i = 0; i < kSumSide; ++i) {
      const int64_t column = first_column + b_column + i * kThreadSide;
      const bool in_a =
          depth + a_depth < p.depths.count && first_row + a_row + i * kThreadSide < p.rows.count;
      const bool in_b = depth + b_depth < p.depths.count && column < p.columns;
      a_bits[i] = in_a ? LoadA<kWindows>(p, a_start, rows[i], share) : 0;
      b_bits[i] = in_b ? LoadBits(p.b, b_offset + column * p.b.column) : 0;
    }
    if (depth > 0 && has_sums) {
      // A slab's products are summed apart, which shortens the chain of roundings.
      float parts[kSumSide * kSumSide] = {};
#pragma unroll
      for (int k = 0; k < kSlabDepth; ++k) {
#pragma unroll
        for (int i = 0; i < kSumSide * kSumSide; ++i) {
          parts[i] = fmaf(a_slab.at[k][out_row * kSumSide + i / kSumSide],
                          b_slab.at[k][out_column * kSumSide + i % kSumSide], parts[i]);
        }
      }
#pragma unroll
      for (int i = 0; i < kSumSide * kSumSide; ++i) sums[i] += parts[i];
    }
    if (depth >= p.depths.count) break;
    BlockBarrier();
#pragma unroll
    for (int i = 0; i < kSumSide; ++i) {
      a_slab.at[a_depth][a_row + i * kThreadSide] = Widen(p.a, a_bits[i]);
      b_slab.at[b_depth][b_column + i * kThreadSide] = Widen(p.b, b_bits[i]);
    }
    BlockBarrier();
  }

#pragma unroll 1
  for (int i = 0; i < kSumSide * kSumSide; ++i) {
    const Piece at = {piece.batch, first_row + out_row * kSumSide + i / kSumSide,
                      first_column + out_column * kSumSide + i % kSumSide};
    if (at.row < p.rows.count && at.column < p.columns) Finish(p, at, Pick(sums, i));
  }
}
