// Attention for prompts. A block takes a tile of rows and a slice of kTiles tiles of the values'
// elements, whose sums stay in registers while the keys go by a tile at a time.
#pragma once

#include "opzero/attention_tiles.cuh"

// Combines four values over the threads that share their rows.
template <typename Function>
__forceinline__ void CombineAlongRows(Quad& own, Function combine) {
  for (int bit = 1; bit < kProductSide / 4; bit *= 2) {
    const Quad other = ShuffleXor(own, bit);
#pragma unroll
    for (int row = 0; row < 4; ++row) own.of[row] = combine(own.of[row], other.of[row]);
  }
}

template <typename T, int kTiles, bool kDrops>
__forceinline__ void AttendMany(const AttentionArguments& p) {
  if (IsAnswered(p)) return;
  if (p.merges) return MergeParts<T>(p);
  __shared__ ManyRowsMemory shared;
  const TilePlace place;
  const Division slices = Divide(blockIdx.x, p.value_slices);
  const Division tiles = Divide(slices.quotient, p.row_tiles);
  const int first_element = static_cast<int>(slices.remainder) * kTiles * kProductSide;
  const int64_t first_row = tiles.quotient * p.rows.value + tiles.remainder * kProductSide;
  const int64_t batch = Divide(tiles.quotient, p.kv_heads).quotient;
  const int64_t rows = RowsOfBatch(p, batch) - tiles.remainder * kProductSide;
  if (rows <= 0) return;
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
  const KeyRange window = KeysOfTile(p, batch, tiles.remainder * kProductSide);
  for (int64_t first = window.begin + int64_t{blockIdx.y} * kProductSide; first < window.end;
       first += p.parts * kProductSide) {
    Quad biases[4];
    if (!LoadBiases(biases, p, shared, place, rows, first, first)) continue;
    const KeyPlace key =
        PlaceOfKey(p, tiles.quotient, first + place.line, shared.seen_in[place.line] == first);

    Quad scores[4] = {};
    AddLineProducts<T>(scores, shared, place,
                       {query, p.query.element, place.line < rows ? p.key_size : 0},
                       LineAt<T>(p.key, key, p.key_size), rows, p.key_size);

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
      Quad kept = {{1, 1, 1, 1}};
      if (kDrops) kept = KeptFactors(p, shared.bias_rows[place.row + row], first + place.column);
      float added = 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float weight = expf(scores[row].of[i] - maxima.of[row]);
        shared.left.rows[place.column + i][place.row / 4].of[row] = weight * kept.of[i];
        added += weight;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) sums[tile][row].of[i] *= factor;
      }
      totals.of[row] = fmaf(totals.of[row], factor, added);
    }

    AddWeightedLines<T>(sums, shared, place, LineAt<T>(p.value, key, p.value_size), first_element,
                        p.value_size, rows, window.end - first);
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
    StageFirstTile(shared.right, place, sums);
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
