// Grouped matmul. A block finds its group in the list, and computes a tile of that group's output.
#pragma once

// clang-format off
#include "opzero/products.cuh"
#include "opzero/grouped_arguments.inc"
// clang-format on

// With no depth, its tile is filled with zeros.
struct GroupPiece {
  int64_t first_row, end_row;
  int64_t first_k, end_k;
  int64_t matrix;  // Of whichever operand is a stack.
};

__forceinline__ int64_t GroupEntry(const GroupedTensor& list, int64_t group) {
  return static_cast<const int64_t*>(list.address)[group * list.column];
}

__forceinline__ int64_t GroupStart(const GroupedArguments& p, int64_t group) {
  return group == 0 ? 0 : GroupEntry(p.ends, group - 1);
}

// Each group of rows has a spare seat, for the tile that it leaves part full.
__forceinline__ int64_t FirstSeat(int64_t start, int64_t group) {
  return start / kProductSide + group;
}

// Checks the whole list. Gives how many groups of rows end before the seat, or -1 if any is bad.
__forceinline__ int64_t GroupsBefore(const GroupedArguments& p, int64_t seat) {
  int64_t before = 0;
  bool is_bad = false;
  for (int64_t first = 0; first < p.groups; first += kBlockThreads) {
    const int64_t group = first + threadIdx.x;
    bool is_before = false;
    if (group < p.groups) {
      const int64_t start = GroupStart(p, group);
      const int64_t end = GroupEntry(p.ends, group);
      is_bad |= end < start || end > (p.along_depth ? p.depth : p.rows);
      if (p.experts.address != nullptr && end != start) {
        const int64_t expert = GroupEntry(p.experts, group);
        is_bad |= expert < 0 || expert >= p.matrices;
      }
      is_before = FirstSeat(end, group + 1) <= seat;
    }
    before += BlockCount(is_before);
  }
  if (BlockCount(is_bad) == 0) return before;
  if (Item() == 0) *p.fault = p.fault_code;
  return -1;
}

__forceinline__ GroupPiece PieceOfGroup(const GroupedArguments& p, int64_t seat) {
  const auto [even_group, tile] = Divide(seat, p.group_tiles);
  if (p.ends.address == nullptr) {
    const int64_t start = even_group * p.group_rows;
    return {start + tile * kProductSide, start + p.group_rows, 0, p.depth, even_group};
  }
  const int64_t group = GroupsBefore(p, seat);
  if (p.along_depth) {
    if (group < 0) return {tile * kProductSide, p.rows, 0, 0, even_group};
    return {tile * kProductSide, p.rows, GroupStart(p, even_group), GroupEntry(p.ends, even_group),
            even_group};
  }
  if (group < 0) return {seat * kProductSide, p.rows, 0, 0, 0};
  const int64_t start = GroupStart(p, group);
  const int64_t first_row = start + (seat - FirstSeat(start, group)) * kProductSide;
  if (group == p.groups) return {first_row, p.rows, 0, 0, 0};
  return {first_row, GroupEntry(p.ends, group), 0, p.depth,
          p.experts.address != nullptr ? GroupEntry(p.experts, group) : group};
}

template <typename T>
__forceinline__ T* GroupElement(const GroupedTensor& tensor, int64_t matrix, int64_t row,
                                int64_t column) {
  return static_cast<T*>(tensor.address) + matrix * tensor.matrix + row * tensor.row +
         column * tensor.column;
}

// One tile's sums of int8 are exact in float32, and are then added as integers.
template <typename X, typename Weight>
__forceinline__ void MultiplyGroups(const GroupedArguments& p) {
  constexpr bool kIsExact = sizeof(X) == 1;
  __shared__ ProductTile x, weights;
  const TilePlace place;
  const Division block = Divide(blockIdx.x, p.seats);
  const GroupPiece piece = PieceOfGroup(p, block.remainder);
  const int64_t rows = piece.end_row - piece.first_row;
  if (rows <= 0) return;
  const int64_t first_column = block.quotient * kProductSide;

  Quad sums[4] = {};
  uint32_t totals[16] = {};
  for (int64_t k = piece.first_k; k < piece.end_k; k += kProductSide) {
    const int64_t at = k + place.depth;
    float run[kProductRun];
    LoadRun(run, GroupElement<const X>(p.x, 0, piece.first_row + place.line, at), p.x.column,
            place.line < rows ? piece.end_k - at : 0);
    StageRun(x, place, run);
    const int64_t column = first_column + place.line;
    LoadRun(run, GroupElement<const Weight>(p.weight, piece.matrix, at, column), p.weight.row,
            column < p.columns ? piece.end_k - at : 0);
    StageRun(weights, place, run);
    AddTileProduct(sums, x, weights, place, rows, piece.end_k - k);
    if constexpr (kIsExact) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        totals[i] += static_cast<int32_t>(sums[i / 4].of[i % 4]);
        sums[i / 4].of[i % 4] = 0;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int64_t row = piece.first_row + place.row + i / 4;
    const int64_t column = first_column + place.column + i % 4;
    if (row >= piece.end_row || column >= p.columns) continue;
    const int64_t at = piece.matrix * p.out.matrix + row * p.out.row + column * p.out.column;
    if constexpr (kIsExact) {
      static_cast<uint32_t*>(p.out.address)[at] = totals[i];
    } else {
      StoreFloat(p.out.address, p.out_format, at, sums[i / 4].of[i % 4]);
    }
  }
}
