// What both passes of attention do with a tile of rows and a tile of keys.
#pragma once

// clang-format off
#include "opzero/attention.cuh"
#include "opzero/philox.inc"
// clang-format on

struct ManyRowsMemory {
  ProductTile left, right;
  BiasRow bias_rows[kProductSide];
  // The latest turn in which some row saw each key.
  int64_t seen_in[kProductSide];
};

// Returns whether any row of the block sees any key of the tile.
__forceinline__ bool LoadBiases(Quad (&biases)[4], const AttentionArguments& p,
                                ManyRowsMemory& shared, const TilePlace& place, int64_t rows,
                                int64_t first, int64_t turn) {
  bool any = false;
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = place.row + i / 4;
    const int key = place.column + i % 4;
    const float bias = row < rows ? BiasAt(p, shared.bias_rows[row], first + key) : HiddenScore();
    biases[i / 4].of[i % 4] = bias;
    if (bias == HiddenScore()) continue;
    shared.seen_in[key] = turn;
    any = true;
  }
  return BlockCount(any) != 0;
}

// The keys that a tile's rows may see, from the start of a tile. `first` is its row in the head.
__forceinline__ KeyRange KeysOfTile(const AttentionArguments& p, int64_t batch, int64_t first) {
  const int64_t last = Min<int64_t>(first + kProductSide, p.rows.value) - 1;
  const KeyRange keys =
      KeysSeenBy(p, batch, Divide(first, p.group).quotient, Divide(last, p.group).quotient);
  return {keys.begin - keys.begin % kProductSide, keys.end};
}

// Dropout's factors for the four keys from `key`, which is a multiple of 4.
__forceinline__ Quad KeptFactors(const AttentionArguments& p, const BiasRow& row, int64_t key) {
  const auto* draw = static_cast<const uint64_t*>(p.draw.address);
  const PhiloxBlock block = Philox(draw[0], row.draw + key / 4, draw[1]);
  Quad factors;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    factors.of[i] = block.words[i] > p.highest_kept ? 0.0F : p.kept_factor;
  return factors;
}

// A thread's line of a tensor: its elements, and how many may be read.
template <typename T>
struct TileLine {
  __forceinline__ void Load(float (&run)[kProductRun], int at) const {
    LoadRun(run, start + at * step, step, size - at);
  }

  const T* start;
  int64_t step;
  int size;
};

template <typename T>
__forceinline__ TileLine<T> LineAt(const HeadTensor& tensor, const KeyPlace& place, int size) {
  return {static_cast<const T*>(tensor.address) + place.In(tensor), tensor.element,
          place.readable ? size : 0};
}

// Adds the dot product of each of the block's left lines with each of its right ones.
template <typename T>
__forceinline__ void AddLineProducts(Quad (&sums)[4], ManyRowsMemory& shared,
                                     const TilePlace& place, const TileLine<T>& left,
                                     const TileLine<T>& right, int64_t rows, int size) {
  float run[kProductRun];
  for (int depth = 0; depth < size; depth += kProductSide) {
    left.Load(run, depth + place.depth);
    StageRun(shared.left, place, run);
    right.Load(run, depth + place.depth);
    StageRun(shared.right, place, run);
    AddTileProduct(sums, shared.left, shared.right, place, rows, size - depth);
  }
}

// Adds the block's lines from element `first` on, by the weights in the left tile.
template <typename T, int kTiles>
__forceinline__ void AddWeightedLines(Quad (&sums)[kTiles][4], ManyRowsMemory& shared,
                                      const TilePlace& place, const TileLine<T>& line, int first,
                                      int size, int64_t rows, int64_t lines) {
  float run[kProductRun];
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    if (first + tile * kProductSide >= size) break;
    line.Load(run, first + tile * kProductSide + place.depth);
#pragma unroll
    for (int i = 0; i < kProductRun; i += 4) {
      shared.right.rows[place.line][(place.depth + i) / 4] = {
          {run[i], run[i + 1], run[i + 2], run[i + 3]}};
    }
    AddTileProduct(sums[tile], shared.left, shared.right, place, rows, lines);
  }
}

// Puts the first tile of sums in shared memory, so that a loop can write them. Registers cannot be
// indexed by the tile, so the next one moves up.
template <int kTiles>
__forceinline__ void StageFirstTile(ProductTile& to, const TilePlace& place,
                                    Quad (&sums)[kTiles][4]) {
#pragma unroll
  for (int row = 0; row < 4; ++row) {
    to.rows[place.row + row][place.column / 4] = sums[0][row];
#pragma unroll
    for (int next = 1; next < kTiles; ++next) sums[next - 1][row] = sums[next][row];
  }
  BlockBarrier();
}
