// Weight-only quantised matmul. Weights become floats a run at a time, along the depth.
#pragma once

#include "opzero/products.cuh"

// The signed code in the low bits. Added to the bits of 2^23 it is already a float, which spares
// the slow conversion instruction.
template <int kBits>
__forceinline__ float CodeValue(uint32_t bits) {
  constexpr uint32_t kSign = 1U << (kBits - 1);
  return BitCast<float>((bits & (2 * kSign - 1)) ^ (0x4B000000U | kSign)) - (0x1p23F + kSign);
}

template <int kBits>
__forceinline__ void LoadCodes(float (&run)[kProductRun], const QuantizedArguments& p,
                               int64_t first, int count) {
  constexpr int kNibbleBit = kBits == 4 ? 1 : 0;
  constexpr int kPerWord = 32 / kBits;
  constexpr int kWords = kProductRun / kPerWord;
  const uint8_t* from = p.codes + (first >> kNibbleBit);
  if (p.code_row == 1 && count == kProductRun && (first & kNibbleBit) == 0 &&
      IsAlignedTo(from, 4 * kWords)) {
    uint32_t words[kWords];
    LoadVector<kWords>(words, reinterpret_cast<const uint32_t*>(from));
#pragma unroll
    for (int i = 0; i < kProductRun; ++i) {
      run[i] = CodeValue<kBits>(words[i / kPerWord] >> i % kPerWord * kBits);
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kProductRun; ++i) {
    const int64_t at = first + i * p.code_row;
    run[i] = CodeValue<kBits>(i < count ? p.codes[at >> kNibbleBit] >> (at & kNibbleBit) * 4 : 0);
  }
}

__forceinline__ float ElementOrZero(const FloatMatrix& matrix, int64_t row, int64_t column) {
  if (matrix.address == nullptr) return 0;
  return LoadFloat(matrix.address, matrix.format, row * matrix.row + column * matrix.column);
}

// Zeros where the run leaves the weight.
template <int kBits>
__forceinline__ void Dequantize(float (&run)[kProductRun], const QuantizedArguments& p, int64_t k,
                                int64_t column) {
  const int count = column < p.columns && k < p.depth
                        ? static_cast<int>(Min<int64_t>(p.depth - k, kProductRun))
                        : 0;
  LoadCodes<kBits>(run, p, p.first_code + k * p.code_row + column * p.code_column, count);
  int64_t group = Divide(k, p.group_size).quotient;
#pragma unroll 1
  for (int begin = 0; begin < count; ++group) {
    const int end = static_cast<int>(Min<int64_t>((group + 1) * p.group_size.value - k, count));
    const float scale = ElementOrZero(p.scale, group, column);
    const float offset = ElementOrZero(p.offset, group, column);
    if (end - begin == kProductRun) {
#pragma unroll
      for (float& weight : run) weight = (weight + offset) * scale;
      return;
    }
#pragma unroll
    for (int i = 0; i < kProductRun; ++i) {
      if (i >= begin && i < end) run[i] = (run[i] + offset) * scale;
    }
    begin = end;
  }
}

template <typename T>
__forceinline__ void LoadX(float (&run)[kProductRun], const QuantizedArguments& p, int64_t row,
                           int64_t k) {
  LoadRun(run, static_cast<const T*>(p.x.address) + row * p.x.row + k * p.x.column, p.x.column,
          row < p.rows ? p.depth - k : 0);
}

template <typename T>
__forceinline__ void WriteSum(const QuantizedArguments& p, int64_t row, int64_t column, float sum) {
  if (row >= p.rows || column >= p.columns) return;
  static_cast<T*>(p.out.address)[row * p.out.row + column * p.out.column] =
      Cast<T>(sum + ElementOrZero(p.bias, 0, column));
}

// For decoding. A team of threads shares the depth of each column, and a warp reads neighbouring
// weights: it is a team, or has one member of each.
template <typename T, int kBits>
__forceinline__ void MultiplyFew(const QuantizedArguments& p) {
  __shared__ float partials[kFewTokenRows][kBlockThreads];
  const int thread = static_cast<int>(threadIdx.x);
  const int team_size = p.along_depth ? kWarpSize : kBlockThreads / kWarpSize;
  const int teams = kBlockThreads / team_size;
  const int member = p.along_depth ? thread % kWarpSize : thread / kWarpSize;
  const int team = p.along_depth ? thread / kWarpSize : thread % kWarpSize;
  const Division block = Divide(blockIdx.x, p.row_blocks);
  const int64_t first_row = block.remainder * kFewTokenRows;
  const int64_t column = block.quotient * teams + team;

  float sums[kFewTokenRows] = {};
  for (int64_t k = member * kProductRun; k < p.depth; k += team_size * kProductRun) {
    float weights[kProductRun];
    Dequantize<kBits>(weights, p, k, column);
#pragma unroll
    for (int row = 0; row < kFewTokenRows; ++row) {
      if (first_row + row >= p.rows) break;
      float x[kProductRun];
      LoadX<T>(x, p, first_row + row, k);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kProductRun; ++i) sum = fmaf(x[i], weights[i], sum);
      sums[row] += sum;
    }
  }
#pragma unroll
  for (int row = 0; row < kFewTokenRows; ++row) partials[row][member * teams + team] = sums[row];
  BlockBarrier();
  if (member >= kFewTokenRows || first_row + member >= p.rows) return;
  float sum = 0;
  for (int i = team; i < kBlockThreads; i += teams) sum += partials[member][i];
  WriteSum<T>(p, first_row + member, column, sum);
}

// For prompts. A block computes a tile of the output.
template <typename T, int kBits>
__forceinline__ void MultiplyMany(const QuantizedArguments& p) {
  __shared__ ProductTile x, weights;
  const TilePlace place;
  const Division block = Divide(blockIdx.x, p.row_blocks);
  const int64_t first_row = block.remainder * kProductSide;
  const int64_t first_column = block.quotient * kProductSide;

  Quad sums[4] = {};
  for (int64_t k = 0; k < p.depth; k += kProductSide) {
    float run[kProductRun];
    LoadX<T>(run, p, first_row + place.line, k + place.depth);
    StageRun(x, place, run);
    Dequantize<kBits>(run, p, k + place.depth, first_column + place.line);
    StageRun(weights, place, run);
    AddTileProduct(sums, x, weights, place, p.rows - first_row, p.depth - k);
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    WriteSum<T>(p, first_row + place.row + i / 4, first_column + place.column + i % 4,
                sums[i / 4].of[i % 4]);
  }
}
