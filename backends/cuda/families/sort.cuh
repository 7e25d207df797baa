// Sorts see an element as Bits, the unsigned integer of its size.
#pragma once

#include "opzero/lines.cuh"

template <typename Bits>
__forceinline__ Bits KeyOf(Bits bits, const KeyRule& rule) {
  const auto sign = static_cast<Bits>(rule.sign);
  Bits key = rule.truth ? static_cast<Bits>(bits != 0) : Xor(bits, sign);
  if (rule.infinity != 0) {
    const Bits magnitude = And(bits, Not(sign));
    if (bits != magnitude) key = Not(bits);
    if (magnitude == 0) key = sign;
    if (magnitude > rule.infinity) key = kHighest<Bits>;
  }
  return rule.descending ? Not(key) : key;
}

template <typename Bits>
__forceinline__ Bits ReadKey(const SortArguments& p, int64_t line, int64_t position) {
  return KeyOf(At<Bits>(p.x, Locate(p.lines, line).of[0], position), p.rule);
}

// The value is read again, since a key has lost the sign of a zero and the payload of a NaN.
template <typename Bits>
__forceinline__ void Emit(const SortArguments& p, int64_t line, int64_t rank, int64_t position) {
  const Starts starts = Locate(p.lines, line);
  At<Bits>(p.values, starts.of[1], rank) = At<Bits>(p.x, starts.of[0], position);
  if (p.wide_indices) {
    At<int64_t>(p.indices, starts.of[2], rank) = position;
  } else {
    At<int32_t>(p.indices, starts.of[2], rank) = static_cast<int32_t>(position);
  }
}

// Positions break ties, which makes any sorting network stable.
template <typename Key>
__forceinline__ void PutInOrder(Key* keys, uint16_t* positions, int low, int high) {
  const Key low_key = keys[low];
  const Key high_key = keys[high];
  if (low_key < high_key) return;
  const uint16_t low_position = positions[low];
  const uint16_t high_position = positions[high];
  if (low_key == high_key && low_position < high_position) return;
  keys[low] = high_key;
  keys[high] = low_key;
  positions[low] = high_position;
  positions[high] = low_position;
}

// A bitonic network in which each merge starts by mirroring, so that every exchange moves the
// larger key up. The slots past the end of a line then act as infinities that are never touched.
template <typename Key>
__forceinline__ void SortLines(Key* keys, uint16_t* positions, int slots, int pitch, int length) {
  const int thread = static_cast<int>(threadIdx.x);
  for (int run = 2; run <= pitch; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      const int partner = 2 * gap == run ? run - 1 : gap;
      for (int pair = thread; 2 * pair < slots; pair += kBlockThreads) {
        const int low = 2 * pair - (pair & (gap - 1));
        const int high = low ^ partner;
        if ((high & (pitch - 1)) < length) PutInOrder(keys, positions, low, high);
      }
      BlockBarrier();
    }
  }
}

template <typename Bits>
__forceinline__ void SortInBlock(const SortArguments& p) {
  __shared__ decltype(Wrapping(Bits{})) keys[kBlockSortCapacity];
  __shared__ uint16_t positions[kBlockSortCapacity];
  const int pitch = 1 << p.pitch_bits;
  const int length = static_cast<int>(p.length.value);
  const int thread = static_cast<int>(threadIdx.x);

  const int64_t first = int64_t{blockIdx.x} << p.tile_bits;
  const int lines = static_cast<int>(Min<int64_t>(p.lines.count - first, 1 << p.tile_bits));
  const int slots = lines << p.pitch_bits;
  for (int slot = thread; slot < slots; slot += kBlockThreads) {
    const int position = slot & (pitch - 1);
    if (position >= length) continue;
    keys[slot] = ReadKey<Bits>(p, first + (slot >> p.pitch_bits), position);
    positions[slot] = static_cast<uint16_t>(position);
  }
  BlockBarrier();
  SortLines(keys, positions, slots, pitch, length);

  for (int slot = thread; slot < slots; slot += kBlockThreads) {
    const int rank = slot & (pitch - 1);
    if (rank < p.k) Emit<Bits>(p, first + (slot >> p.pitch_bits), rank, positions[slot]);
  }
}

// The steps before, between and after radix sorts of all lines at once.
template <typename Bits>
__forceinline__ void SortAroundRadix(const SortArguments& p) {
  const int64_t item = Item();
  if (item >= p.pairs.count) return;
  const auto [line, position] = Divide(item, p.length);
  if (p.stage == SortStage::kMakeKeys) {
    uint64_t key = ReadKey<Bits>(p, line, position);
    if constexpr (sizeof(Bits) < sizeof key) key |= static_cast<uint64_t>(line) << 8 * sizeof(Bits);
    SetKey(p.pairs, item, key);
    p.pairs.values[item] = static_cast<uint32_t>(item);
  } else if (p.stage == SortStage::kKeyByLine) {
    SetKey(p.pairs, item, Divide(p.pairs.values[item], p.length).quotient);
  } else if (position < p.k) {
    Emit<Bits>(p, line, position, p.pairs.values[item] - (item - position));
  }
}
