// Attention for prompts. A block takes a tile of rows and a slice of kTiles tiles of the values'
// elements, whose sums stay in registers while the keys go by a tile at a time.
#pragma once

#include "opzero/attention.cuh"

struct ManyRowsMemory {
  ProductTile left, right;
  BiasRow bias_rows[kProductSide];
  // The start of the latest tile of keys in which some row saw each one.
  int64_t seen_in[kProductSide];
};

// Combines four values over the threads that share their rows.
template <typename Function>
__forceinline__ void CombineAlongRows(Quad& own, Function combine) {
  for (int bit = 1; bit < kProductSide / 4; bit *= 2) {
    const Quad other = ShuffleXor(own, bit);
#pragma unroll
    for (int row = 0; row < 4; ++row) own.of[row] = combine(own.of[row], other.of[row]);
  }
}

// Returns whether any row of the block sees any key of the tile.
__forceinline__ bool LoadBiases(Quad (&biases)[4], const AttentionArguments& p,
                                ManyRowsMemory& shared, const TilePlace& place, int64_t rows,
                                int64_t first) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = place.row + i / 4;
    const int key = place.column + i % 4;
    const float bias = row < rows ? BiasAt(p, shared.bias_rows[row], first + key) : HiddenScore();
    biases[i / 4].of[i % 4] = bias;
    if (bias == HiddenScore()) continue;
    shared.seen_in[key] = first;
    any = true;
  }
  return BlockCount(any) != 0;
}

template <typename T, int kTiles>
__forceinline__ void AttendMany(const AttentionArguments& p) {
  if (p.merges) return MergeParts<T>(p);
  __shared__ ManyRowsMemory shared;
  const TilePlace place;
  const Division slices = Divide(blockIdx.x, p.value_slices);
  const Division tiles = Divide(slices.quotient, p.row_tiles);
  const int first_element = static_cast<int>(slices.remainder) * kTiles * kProductSide;
  const int64_t first_row = tiles.quotient * p.rows.value + tiles.remainder * kProductSide;
  const int64_t rows = p.rows.value - tiles.remainder * kProductSide;
  const T* keys = HeadOf<T>(p, p.key, tiles.quotient);
  const T* values = HeadOf<T>(p, p.value, tiles.quotient);
  const T* query =
      static_cast<const T*>(p.query.address) + QueryRow(p, first_row + place.line).In(p.query);
  if (place.depth == 0) {
    shared.bias_rows[place.line] = BiasRowOf(p, first_row + place.line);
    shared.seen_in[place.line] = -1;
  }
  BlockBarrier();

  Quad maxima = {{kLowestMaximum, kLowestMaximum, kLowestMaximum, kLowestMaximum}};
  Quad totals = {};  // This thread's share.
  Quad sums[kTiles][4] = {};
  float run[kProductRun];
  for (int64_t first = int64_t{blockIdx.y} * kProductSide; first < p.keys;
       first += p.parts * kProductSide) {
    Quad biases[4];
    if (!LoadBiases(biases, p, shared, place, rows, first)) continue;
    const bool seen = shared.seen_in[place.line] == first;

    Quad scores[4] = {};
    for (int depth = 0; depth < p.key_size; depth += kProductSide) {
      const int at = depth + place.depth;
      LoadRun(run, query + at * p.query.element, p.query.element,
              place.line < rows ? p.key_size - at : 0);
      StageRun(shared.left, place, run);
      LoadRun(run, keys + (first + place.line) * p.key.token + at * p.key.element, p.key.element,
              seen ? p.key_size - at : 0);
      StageRun(shared.right, place, run);
      AddTileProduct(scores, shared.left, shared.right, place, rows, p.key_size - depth);
    }

    const Quad earlier = maxima;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      float& score = scores[i / 4].of[i % 4];
      score = Score(p, score, biases[i / 4].of[i % 4]);
      maxima.of[i / 4] = fmaxf(maxima.of[i / 4], score);
    }
    CombineAlongRows(maxima, [](float a, float b) { return fmaxf(a, b); });
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      const float factor = expf(earlier.of[row] - maxima.of[row]);
      float added = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float weight = expf(scores[row].of[i] - maxima.of[row]);
        shared.left.rows[place.column + i][place.row / 4].of[row] = weight;
        added += weight;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) sums[tile][row].of[i] *= factor;
      }
      totals.of[row] = fmaf(totals.of[row], factor, added);
    }

#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      if (first_element + tile * kProductSide >= p.value_size) break;
      const int at = first_element + tile * kProductSide + place.depth;
      LoadRun(run, values + (first + place.line) * p.value.token + at * p.value.element,
              p.value.element, seen ? p.value_size - at : 0);
#pragma unroll
      for (int i = 0; i < kProductRun; i += 4) {
        shared.right.rows[place.line][(place.depth + i) / 4] = {
            {run[i], run[i + 1], run[i + 2], run[i + 3]}};
      }
      AddTileProduct(sums[tile], shared.left, shared.right, place, rows, p.keys - first);
    }
  }

  CombineAlongRows(totals, [](float a, float b) { return a + b; });
  // Through shared memory, so that one loop writes the results, and along their rows.
  if (place.column == 0) {
    shared.left.rows[0][place.row / 4] = maxima;
    shared.left.rows[1][place.row / 4] = totals;
  }
#pragma unroll 1
  for (int at = first_element; at < Min(p.value_size, first_element + kTiles * kProductSide);
       at += kProductSide) {
#pragma unroll
    for (int row = 0; row < 4; ++row) {
      shared.right.rows[place.row + row][place.column / 4] = sums[0][row];
      // Registers cannot be indexed by the tile, so the next one moves up.
#pragma unroll
      for (int next = 1; next < kTiles; ++next) sums[next - 1][row] = sums[next][row];
    }
    BlockBarrier();
    const int64_t end =
        at + place.line < p.value_size ? Min<int64_t>(rows, place.depth + kProductRun) : 0;
    for (int row = place.depth; row < end; ++row) {
      Emit<T>(p, QueryRow(p, first_row + row), at + place.line,
              {shared.left.rows[0][row / 4].of[row % 4], shared.left.rows[1][row / 4].of[row % 4],
               shared.right.rows[row][place.line / 4].of[place.line % 4]});
    }
    BlockBarrier();
  }
}
