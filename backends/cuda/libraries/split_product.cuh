// The kernels before and after a split product. Each term of a number is what the terms before it
// left over, times a power of two that keeps it as far from underflow as the first.
#pragma once

// clang-format off
#include "opzero/contraction.cuh"
#include "opzero/split_product.inc"
// clang-format on

template <typename Weight>
struct TermFormat;

// Truncation cannot overflow, and three terms then hold every finite float32, subnormal or not.
template <>
struct TermFormat<BFloat16> {
  static constexpr bool kScalesRows = false;
  static constexpr float kStep = 0x1p8F;
  static BFloat16 Leading(float x) { return {static_cast<uint16_t>(BitCast<uint32_t>(x) >> 16)}; }
};

// A row is scaled to lie just under 2^15. Three terms then hold all numbers from kLeastHeld up.
template <>
struct TermFormat<Half> {
  static constexpr bool kScalesRows = true;
  static constexpr float kStep = 0x1p12F;
  static Half Leading(float x) { return ToHalf(x); }
};

constexpr int kScaledExponent = 14;
constexpr float kLeastHeld = 0x1p-24F;
// A smaller one is off by up to 2^-49 and meets a weight under 2^16. That is no more than a
// rounding of a sum this large.
constexpr float kTrustedPerLoss = 0x1p-9F;

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;

__forceinline__ float PowerOfTwo(int exponent) {
  return BitCast<float>((exponent + kExponentBias) << kFractionBits);
}

// The largest among the whole block's numbers.
__forceinline__ int LargestExponent(const float* row, int64_t step, int64_t count) {
  __shared__ int of_warps[kBlockThreads / kWarpSize];
  int largest = 0;
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < count; i += kBlockThreads) {
    largest = max(largest, BitCast<int>(row[i * step]) >> kFractionBits & 0xFF);
  }
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    largest = max(largest, ShuffleXor(largest, distance));
  }
  if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = largest;
  BlockBarrier();
#pragma unroll
  for (const int other : of_warps) largest = max(largest, other);
  return largest - kExponentBias;
}

// A block of threads for each row. What is not finite leaves a NaN among its terms.
template <typename Weight>
__forceinline__ void SplitRows(const SplitBlock& block) {
  using Format = TermFormat<Weight>;
  const Contraction& p = block.product;
  int64_t batch = blockIdx.x;
  const int64_t row = TakeDigit(batch, block.rows);
  const float* from = static_cast<const float*>(p.a.address) +
                      OffsetOf(p.first_batch + batch, p.batches, p.a.batch) +
                      (block.first_row + row) * p.a.row[0];
  uint16_t* to = block.terms + (batch * kTerms * block.rows.value + row) * block.term_row;
  const int64_t term_stride = block.rows.value * block.term_row;

  int shift = 0;
  if constexpr (Format::kScalesRows) {
    shift = min(kScaledExponent - LargestExponent(from, p.a.depth[0], p.depths.count),
                kExponentBias - 1);
  }
  bool loses = false;
#pragma unroll 4
  for (int64_t depth = threadIdx.x; depth < p.depths.count; depth += kBlockThreads) {
    const float value = from[depth * p.a.depth[0]];
    float rest = value * PowerOfTwo(shift);
    loses |= Format::kScalesRows && value != 0 && fabsf(rest) < kLeastHeld;
#pragma unroll
    for (int term = 0; term < kTerms; ++term) {
      const Weight leading = Format::Leading(rest);
      to[term * term_stride + depth] = leading.bits;
      rest = (rest - ToFloat(leading)) * Format::kStep;
    }
  }
  const int64_t most_losses = BlockCount(loses) * (p.depths.count / kBlockThreads + 1);
  if (threadIdx.x == 0) {
    block.scales[blockIdx.x] = {1 / PowerOfTwo(shift), most_losses * kTrustedPerLoss};
  }
}

// From the factors themselves.
template <typename Weight>
__forceinline__ float PlainSum(const Contraction& p, const Piece& at) {
  constexpr int kLongestChain = 64;
  const float* a = static_cast<const float*>(p.a.address) +
                   OffsetOf(at.batch, p.batches, p.a.batch) + at.row * p.a.row[0];
  const Weight* b = static_cast<const Weight*>(p.b.address) +
                    OffsetOf(at.batch, p.batches, p.b.batch) + at.column * p.b.column;
  float sum = 0;
  for (int64_t depth = 0; depth < p.depths.count && !isnan(sum);) {
    float part = 0;
#pragma unroll 1
    for (int i = 0; i < kLongestChain && depth < p.depths.count; ++i, ++depth) {
      part = fmaf(a[depth * p.a.depth[0]], ToFloat(b[depth * p.b.depth[0]]), part);
    }
    sum += part;
  }
  return sum;
}

// A thread for each element of the output. An infinite weight turns a term of 0 into NaN, and a
// later term's sum can overflow alone, so whatever is not finite is summed again.
template <typename Weight>
__forceinline__ void JoinTerms(const SplitBlock& block) {
  const Contraction& p = block.product;
  int64_t batch = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  const int64_t inner = TakeDigit(batch, p.out_along_rows ? block.rows : block.columns);
  const int64_t outer = TakeDigit(batch, p.out_along_rows ? block.columns : block.rows);
  if (batch >= block.batches) return;
  const int64_t row = p.out_along_rows ? inner : outer;
  const int64_t column = p.out_along_rows ? outer : inner;

  const float* sums = block.sums + batch * block.sum_batch + column * block.sum_column;
  float sum = 0;
#pragma unroll
  for (int term = kTerms - 1; term >= 0; --term) {
    sum = fmaf(sum, 1 / TermFormat<Weight>::kStep,
               sums[(term * block.rows.value + row) * block.sum_row]);
  }
  const RowScale scale = block.scales[batch * block.rows.value + row];
  const Piece at = {p.first_batch + batch, block.first_row + row, block.first_column + column};
  const bool trusted = isfinite(sum) && fabsf(sum) >= scale.least_trusted;
  Finish(p, at, trusted ? sum * scale.unit : PlainSum<Weight>(p, at));
}
