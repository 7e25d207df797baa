// "opzero/prelude.cuh": the only kernel text with intrinsics or inline PTX. The simulator replaces
// it, so whatever is added here must be added there. It includes nothing, since a standard header
// costs NVRTC twenty times as much as a kernel.
//
// Blocks are one-dimensional and a whole number of warps. Every thread of a warp must reach a
// shuffle or a vote, and every thread of a block a barrier.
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

__forceinline__ int PopCount(uint32_t x) { return __popc(x); }
__forceinline__ int PopCount(uint64_t x) { return __popcll(x); }
// The width of the type for 0.
__forceinline__ int CountLeadingZeros(uint32_t x) { return __clz(x); }
__forceinline__ int CountLeadingZeros(uint64_t x) { return __clzll(x); }

__forceinline__ void BlockBarrier() { __syncthreads(); }
// A barrier that returns how many threads passed true.
__forceinline__ int BlockCount(bool predicate) { return __syncthreads_count(predicate); }
__forceinline__ void WarpBarrier() { __syncwarp(); }
// Orders this thread's earlier writes before its later ones, for the whole device.
__forceinline__ void DeviceFence() { __threadfence(); }

// Votes. Bit i of a mask stands for lane i.
__forceinline__ uint32_t Ballot(bool predicate) { return __ballot_sync(~0U, predicate); }
__forceinline__ bool VoteAny(bool predicate) { return __any_sync(~0U, predicate); }
__forceinline__ bool VoteAll(bool predicate) { return __all_sync(~0U, predicate); }
// The lanes that passed the same value.
__forceinline__ uint32_t MatchAny(uint32_t value) { return __match_any_sync(~0U, value); }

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

// From the lane `distance` above.
template <typename T>
__forceinline__ T ShuffleDown(T value, int distance) {
  return ExchangeWords(value, [=](uint32_t word) { return __shfl_down_sync(~0U, word, distance); });
}

// Atomics on global or shared memory return the old value. They are for integers only, since the
// order of float additions would change the result.
__forceinline__ uint32_t AtomicAdd(uint32_t* at, uint32_t x) { return atomicAdd(at, x); }
__forceinline__ uint32_t AtomicMin(uint32_t* at, uint32_t x) { return atomicMin(at, x); }
__forceinline__ uint32_t AtomicMax(uint32_t* at, uint32_t x) { return atomicMax(at, x); }
__forceinline__ uint32_t AtomicOr(uint32_t* at, uint32_t x) { return atomicOr(at, x); }
__forceinline__ uint32_t AtomicExchange(uint32_t* at, uint32_t x) { return atomicExch(at, x); }
__forceinline__ uint32_t AtomicCompareAndSwap(uint32_t* at, uint32_t expected, uint32_t x) {
  return atomicCAS(at, expected, x);
}

__forceinline__ uint64_t AtomicAdd(uint64_t* at, uint64_t x) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(at), x);
}
__forceinline__ uint64_t AtomicMin(uint64_t* at, uint64_t x) {
  return atomicMin(reinterpret_cast<unsigned long long*>(at), x);
}
__forceinline__ uint64_t AtomicMax(uint64_t* at, uint64_t x) {
  return atomicMax(reinterpret_cast<unsigned long long*>(at), x);
}
__forceinline__ uint64_t AtomicCompareAndSwap(uint64_t* at, uint64_t expected, uint64_t x) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(at), expected, x);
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
