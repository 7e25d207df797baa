// "opzero/prelude.cuh": the only kernel text with intrinsics or inline PTX. The simulator replaces
// it, so whatever is added here must be added there. It includes nothing, since a standard header
// costs NVRTC twenty times as much as a kernel.
//
// Blocks are one-dimensional and a whole number of warps. Every thread of a warp must reach a
// shuffle, and every thread of a block a barrier.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long;

constexpr int kWarpSize = 32;

template <typename To, typename From>
__forceinline__ To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

__forceinline__ float ToFloat(Half x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}

__forceinline__ float ToFloat(BFloat16 x) { return __uint_as_float(uint32_t{x.bits} << 16); }

__forceinline__ Half ToHalf(float x) {
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  return result;
}

__forceinline__ BFloat16 ToBFloat16(float x) {
  BFloat16 result;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
#else
  const uint32_t bits = __float_as_uint(x);
  result.bits = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
  return result;
}

// These outrank element_math.inc's, which the simulator runs instead, and keep the PTX free of
// integer negations. ptxas 13.0 drops one that feeds two maxima or minima on sm_90, and does not
// wrap one of 16 bits.
template <typename T>
concept Integer = requires(T x) { x % x; };

template <Integer T>
__forceinline__ T Sub(T a, T b) {
  if constexpr (sizeof(T) == 8) {
    asm("sub.s64 %0, %0, %1;" : "+l"(a) : "l"(b));
    return a;
  } else {
    auto difference = static_cast<uint32_t>(a);
    asm("sub.s32 %0, %0, %1;" : "+r"(difference) : "r"(static_cast<uint32_t>(b)));
    return static_cast<T>(difference);
  }
}

template <Integer T>
__forceinline__ T Neg(T x) {
  return Sub(T{0}, x);
}

// The upper half of the full product.
__forceinline__ uint32_t MulHigh(uint32_t a, uint32_t b) { return __umulhi(a, b); }
__forceinline__ uint64_t MulHigh(uint64_t a, uint64_t b) { return __umul64hi(a, b); }

__forceinline__ void BlockBarrier() { __syncthreads(); }
// A barrier that returns how many threads passed true.
__forceinline__ int BlockCount(bool predicate) { return __syncthreads_count(predicate); }

template <typename T, typename Exchange>
__forceinline__ T ExchangeWords(T value, Exchange exchange) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = exchange(word);
  memcpy(&value, words, sizeof value);
  return value;
}

// Shuffles of any plain type. A lane whose source lies outside the warp gets its own value.
template <typename T>
__forceinline__ T Shuffle(T value, int lane) {
  return ExchangeWords(value, [=](uint32_t word) { return __shfl_sync(~0U, word, lane); });
}

template <typename T>
__forceinline__ T ShuffleXor(T value, int bits) {
  return ExchangeWords(value, [=](uint32_t word) { return __shfl_xor_sync(~0U, word, bits); });
}

// From the lane `distance` below.
template <typename T>
__forceinline__ T ShuffleUp(T value, int distance) {
  return ExchangeWords(value, [=](uint32_t word) { return __shfl_up_sync(~0U, word, distance); });
}

// The type that one instruction moves.
// clang-format off
template <int kBytes> struct MemoryWord { using Type = uint4; };
template <> struct MemoryWord<8> { using Type = uint2; };
template <> struct MemoryWord<4> { using Type = uint32_t; };
template <> struct MemoryWord<2> { using Type = uint16_t; };
template <> struct MemoryWord<1> { using Type = uint8_t; };
// clang-format on

// Move kCount elements, a power of two, between registers and an address in global memory that is
// aligned to their total size, or to 16 bytes if that is less.
template <int kCount, typename T>
__forceinline__ void LoadVector(T* values, const T* address) {
  using Word = typename MemoryWord<kCount * sizeof(T)>::Type;
  constexpr int kWords = kCount * sizeof(T) / sizeof(Word);
  Word words[kWords];
#pragma unroll
  for (int i = 0; i < kWords; ++i) words[i] = reinterpret_cast<const Word*>(address)[i];
  memcpy(values, words, sizeof words);
}

template <int kCount, typename T>
__forceinline__ void StoreVector(T* address, const T* values) {
  using Word = typename MemoryWord<kCount * sizeof(T)>::Type;
  constexpr int kWords = kCount * sizeof(T) / sizeof(Word);
  Word words[kWords];
  memcpy(words, values, sizeof words);
#pragma unroll
  for (int i = 0; i < kWords; ++i) reinterpret_cast<Word*>(address)[i] = words[i];
}
