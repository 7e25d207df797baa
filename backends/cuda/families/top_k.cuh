// A block keeps the best k of its part of a line. Survivors stay in order of position, so that ties
// fall as in a stable sort.
#pragma once

// clang-format off
#include "opzero/scan.cuh"
#include "opzero/sort.cuh"
#include "opzero/top_k_arguments.inc"
// clang-format on

// A thread holds the keys of this many neighbouring candidates.
constexpr int kTopKItems = kTopKPart / kBlockThreads;

// A gap after each thread's keys puts a warp's in different banks.
__forceinline__ int Staggered(int candidate) { return candidate + candidate / kTopKItems; }

__forceinline__ Prefix<uint32_t> CountOverBlock(uint32_t own, uint32_t* shared) {
  ScanSchedule whole_block = {};
  whole_block.along_bits = kBlockBits;
  return ScanThreads(whole_block, own, shared);
}

// The best candidates are those with keys below `key`, and the first `ties` of those equal to it.
template <typename Key>
struct Cut {
  Key key;
  uint32_t ties;
};

// Raises the cut bit by bit, as long as no more than `wanted` keys lie below it.
template <typename Bits, typename Key>
__forceinline__ Cut<Key> FindCut(const Key* own, uint32_t wanted, uint32_t* shared) {
  Cut<Key> cut = {0, wanted};
#pragma unroll 1
  for (Key bit = Key{1} << (8 * sizeof(Bits) - 1); bit != 0 && cut.ties != 0; bit >>= 1) {
    const Key trial = cut.key | bit;
    uint32_t below = 0;
#pragma unroll
    for (int i = 0; i < kTopKItems; ++i) below += own[i] < trial ? 1 : 0;
    below = CountOverBlock(below, shared).total;
    if (below <= wanted) cut = {trial, wanted - below};
  }
  return cut;
}

// Puts the survivors' keys and their numbers among the block's candidates in order of position.
template <typename Key>
__forceinline__ void Keep(const Key* own, Cut<Key> cut, Key* keys, uint16_t* numbers,
                          uint32_t* shared) {
  // One scan counts both kinds, in the halves of a word.
  constexpr uint32_t kOneTie = 1 << 16;
  const auto weight = [&](Key key) { return key < cut.key ? 1 : key == cut.key ? kOneTie : 0; };
  uint32_t counts = 0;
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) counts += weight(own[i]);
  counts = CountOverBlock(counts, shared).before;
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) {
    const uint32_t ties = counts / kOneTie;
    if (own[i] < cut.key || (own[i] == cut.key && ties < cut.ties)) {
      const uint32_t slot = counts % kOneTie + Min(ties, cut.ties);
      keys[slot] = own[i];
      numbers[slot] = static_cast<uint16_t>(threadIdx.x * kTopKItems + i);
    }
    counts += weight(own[i]);
  }
  BlockBarrier();
}

template <typename Bits>
__forceinline__ void TopK(const TopKArguments& p) {
  using Key = decltype(Wrapping(Bits{}));
  __shared__ Key keys[kTopKPart + kBlockThreads];
  __shared__ uint16_t numbers[kLargestTopK];
  __shared__ uint32_t counts[kBlockThreads];
  const int thread = static_cast<int>(threadIdx.x);
  const Division block = Divide(blockIdx.x, p.parts);
  const int64_t line = block.quotient;
  const int64_t first = block.remainder * kTopKPart;
  const int count = static_cast<int>(Min<int64_t>(p.candidates - first, kTopKPart));
  const int kept = Min(count, static_cast<int>(p.sort.k));
  const auto position_of = [&](int number) -> uint32_t {
    if (p.from == nullptr) return static_cast<uint32_t>(first + number);
    return p.from[line * p.candidates + first + number];
  };

  // Past the end, the last candidate is read again, so that no load waits for a branch.
  const int64_t start = Locate(p.sort.lines, line).of[0];
  uint32_t positions[kTopKItems];
  Bits elements[kTopKItems];
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) {
    positions[i] = position_of(Min(i * kBlockThreads + thread, count - 1));
  }
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) elements[i] = At<Bits>(p.sort.x, start, positions[i]);
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) {
    // The filling comes last, and so loses even a tie.
    const int number = i * kBlockThreads + thread;
    keys[Staggered(number)] = number < count ? KeyOf(elements[i], p.sort.rule) : kHighest<Bits>;
  }
  BlockBarrier();
  Key own[kTopKItems];
#pragma unroll
  for (int i = 0; i < kTopKItems; ++i) own[i] = keys[Staggered(thread * kTopKItems) + i];

  Keep(own, FindCut<Bits>(own, kept, counts), keys, numbers, counts);

  if (p.parts.value > 1) {
    uint32_t* const to = p.to + line * p.survivors + block.remainder * p.sort.k;
    for (int slot = thread; slot < kept; slot += kBlockThreads) {
      to[slot] = position_of(numbers[slot]);
    }
    return;
  }
  const int pitch = 1 << p.sort.pitch_bits;
  SortLines(keys, numbers, pitch, pitch, kept);
  for (int rank = thread; rank < kept; rank += kBlockThreads) {
    Emit<Bits>(p.sort, line, rank, position_of(numbers[rank]));
  }
}
