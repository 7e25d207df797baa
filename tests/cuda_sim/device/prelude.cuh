// Stands in for backends/cuda/prelude.cuh, which says what each function means.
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
To BitCast(From from) {
  return __builtin_bit_cast(To, from);
}

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

inline float ToFloat(Half x) { return opzero::cuda_sim::SimHalfToFloat(x.bits); }
inline float ToFloat(BFloat16 x) { return __builtin_bit_cast(float, uint32_t{x.bits} << 16); }

// PTX's conversions give one NaN, whatever the sign and payload were.
constexpr uint16_t kSimNaN = 0x7FFF;

inline Half ToHalf(float x) { return {x != x ? kSimNaN : opzero::cuda_sim::SimFloatToHalf(x)}; }

inline BFloat16 ToBFloat16(float x) {
  const auto bits = __builtin_bit_cast(uint32_t, x);
  return {x != x ? kSimNaN : static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

inline uint32_t MulHigh(uint32_t a, uint32_t b) { return uint64_t{a} * b >> 32; }
inline uint64_t MulHigh(uint64_t a, uint64_t b) { return __uint128_t{a} * b >> 64; }

inline void BlockBarrier() { opzero::cuda_sim::SimBlockBarrier(false); }
inline int BlockCount(bool predicate) { return opzero::cuda_sim::SimBlockBarrier(predicate); }

// The instructions read five bits of a lane or a distance.
template <typename T>
T Shuffle(T value, int lane) {
  uint64_t words[(sizeof(T) + 7) / 8] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (uint64_t& word : words) word = opzero::cuda_sim::SimShuffle(word, lane & 31);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

template <typename T>
T ShuffleXor(T value, int bits) {
  return Shuffle(value, opzero::cuda_sim::SimLane() ^ bits);
}

template <typename T>
T ShuffleUp(T value, int distance) {
  const int lane = opzero::cuda_sim::SimLane();
  const int source = lane - (distance & 31);
  return Shuffle(value, source < 0 ? lane : source);
}

template <int kCount, typename T>
void LoadVector(T* values, const T* address) {
  static_assert((kCount & (kCount - 1)) == 0);
  opzero::cuda_sim::SimLoadVector(values, address, kCount * sizeof(T));
}

template <int kCount, typename T>
void StoreVector(T* address, const T* values) {
  static_assert((kCount & (kCount - 1)) == 0);
  opzero::cuda_sim::SimStoreVector(address, values, kCount * sizeof(T));
}
