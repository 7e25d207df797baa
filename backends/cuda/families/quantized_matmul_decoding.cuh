// A few rows times a quantised weight whose columns are whole, aligned chunks, as are its groups.
// Memory leaves time for about five instructions for each 4-bit weight.
#pragma once

// clang-format off
#include "opzero/quantized_matmul.cuh"
#include "opzero/quantized_matmul_arguments.inc"
// clang-format on

// In place of the dtype of offsets that the call lacks.
struct NoOffset {};

// Code number `index` of a word. It stays where it lies in its half, and gets the exponent that
// makes its lowest bit worth 1.
template <int kBits>
__forceinline__ float CodeInPlace(uint32_t word, int index, uint32_t one) {
  constexpr uint32_t kSign = 1U << (kBits - 1);
  const int place = index * kBits % 16;
  const uint32_t half = index * kBits < 16 ? word : word >> 16;
  const uint32_t zero = (150U - place) << 23 | kSign << place;
  return BitCast<float>((half & (2 * kSign - 1) << place) ^ zero * one) - BitCast<float>(zero);
}

template <typename T>
__forceinline__ float GroupValue(const FloatMatrix& matrix, int group, int64_t column) {
  return Cast<float>(
      static_cast<const T*>(matrix.address)[group * matrix.row + column * matrix.column]);
}

// Adds up each of a team's sums, and stores them.
template <typename T, int kRows>
__forceinline__ void WriteTeamSums(const DecodingArguments& arguments, int64_t first_row,
                                   int64_t first_column, float (&sums)[kRows * kDecodedColumns]) {
  constexpr int kSums = kRows * kDecodedColumns;
  __shared__ float of_warps[kSums][kBlockThreads];
  const int team = 1 << arguments.team_bits;
  const int member = threadIdx.x & (team - 1);
#pragma unroll 1
  for (int distance = min(team, kWarpSize) / 2; distance > 0; distance /= 2) {
#pragma unroll
    for (float& sum : sums) sum += ShuffleXor(sum, distance);
  }
#pragma unroll
  for (int i = 0; i < kSums; ++i) of_warps[i][threadIdx.x] = sums[i];
  BlockBarrier();
#pragma unroll 1
  for (int i = member; i < kSums; i += team) {
    float sum = 0;
#pragma unroll 1
    for (int other = 0; other < team; other += kWarpSize) {
      sum += of_warps[i][threadIdx.x - member + other];
    }
    WriteSum<T>(arguments.call, first_row + i / kDecodedColumns, first_column + i % kDecodedColumns,
                sum);
  }
}

// kGroupChunks is 0 if a column is one group. Rows and columns past the last repeat it.
template <typename T, int kBits, int kRows, int kGroupChunks, typename Scale, typename Offset>
__forceinline__ void Decode(const DecodingArguments& arguments) {
  constexpr int kWordCodes = 32 / kBits;
  constexpr int kChunkWords = kChunkBytes / 4;
  constexpr int kChunkCodes = kChunkWords * kWordCodes;
  constexpr int kStepCodes = 8;
  constexpr bool kHasOffset = sizeof(Offset) > sizeof(NoOffset);
  const QuantizedArguments& p = arguments.call;
  const int team = 1 << arguments.team_bits;
  const Division block = Divide(blockIdx.x, p.row_blocks);
  const int64_t first_row = block.remainder * kRows;
  const int64_t first_column =
      ((block.quotient * kBlockThreads + threadIdx.x) >> arguments.team_bits) * kDecodedColumns;

  float sums[kRows * kDecodedColumns] = {};
#pragma unroll 1
  for (int chunk = threadIdx.x & (team - 1); chunk < arguments.chunks; chunk += team) {
    int group = 0;
    if constexpr (kGroupChunks > 0) group = static_cast<uint32_t>(chunk) / kGroupChunks;
    uint32_t words[kDecodedColumns][kChunkWords];
    float scales[kDecodedColumns];
    float offsets[kDecodedColumns] = {};
#pragma unroll
    for (int i = 0; i < kDecodedColumns; ++i) {
      const int64_t column = Min(first_column + i, p.columns - 1);
      const uint8_t* codes = p.codes + ((p.first_code + column * p.code_column) >> (kBits == 4));
      LoadVector<kChunkWords>(
          words[i], reinterpret_cast<const uint32_t*>(codes) + int64_t{chunk} * kChunkWords);
      scales[i] = GroupValue<Scale>(p.scale, group, column);
      if constexpr (kHasOffset) offsets[i] = GroupValue<Offset>(p.offset, group, column);
    }
    float parts[kRows * kDecodedColumns] = {};
#pragma unroll
    for (int step = 0; step < kChunkCodes; step += kStepCodes) {
      T x[kRows][kStepCodes];
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const T* line =
            static_cast<const T*>(p.x.address) + Min(first_row + row, p.rows - 1) * p.x.row;
        LoadVector<kStepCodes>(x[row], line + int64_t{chunk} * kChunkCodes + step);
      }
#pragma unroll
      for (int k = step; k < step + kStepCodes; ++k) {
#pragma unroll
        for (int i = 0; i < kDecodedColumns; ++i) {
          float code = CodeInPlace<kBits>(words[i][k / kWordCodes], k % kWordCodes, arguments.one);
          if constexpr (kHasOffset) code += offsets[i];
#pragma unroll
          for (int row = 0; row < kRows; ++row) {
            float& part = parts[row * kDecodedColumns + i];
            part = fmaf(Cast<float>(x[row][k - step]), code, part);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kRows * kDecodedColumns; ++i) {
      sums[i] = fmaf(parts[i], scales[i % kDecodedColumns], sums[i]);
    }
  }
  WriteTeamSums<T, kRows>(arguments, first_row, first_column, sums);
}
