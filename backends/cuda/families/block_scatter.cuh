// A scatter along lines whose elements lie close together. A team of threads reads a stretch of a
// line once, and sorts its updates by destination and then position. As after the radix sort, one
// thread then makes all those of a destination.
#pragma once

// clang-format off
#include "opzero/scatter.cuh"
#include "opzero/block_scatter_arguments.inc"
// clang-format on

__forceinline__ void OrderKeys(uint32_t& first, uint32_t& second, bool rising) {
  const uint32_t low = Min(first, second);
  const uint32_t high = Max(first, second);
  first = rising ? low : high;
  second = rising ? high : low;
}

// Gets the keys of the thread whose number differs in the bit `distance`.
__forceinline__ void KeysOfPartner(uint32_t* theirs, const uint32_t* own, int distance,
                                   uint32_t* shared) {
  if (distance < kWarpSize) {
#pragma unroll
    for (int i = 0; i < kHeldUpdates; ++i) theirs[i] = ShuffleXor(own[i], distance);
    return;
  }
  const int thread = static_cast<int>(threadIdx.x);
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i) shared[i * kBlockThreads + thread] = own[i];
  BlockBarrier();
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i)
    theirs[i] = shared[i * kBlockThreads + (thread ^ distance)];
  BlockBarrier();
}

// A bitonic network over a team's registers, after which the first member has the lowest keys.
__forceinline__ void SortOverTeam(uint32_t* own, int member, int team, uint32_t* shared) {
  static_assert(kHeldUpdates == 4);
  OrderKeys(own[0], own[1], true);
  OrderKeys(own[2], own[3], false);
#pragma unroll 1
  for (int run = 1; run <= team; run *= 2) {
    const bool rising = (member & run) == 0;
#pragma unroll 1
    for (int distance = run / 2; distance > 0; distance /= 2) {
      uint32_t theirs[kHeldUpdates];
      KeysOfPartner(theirs, own, distance, shared);
      const bool keeps_lower = ((member & distance) == 0) == rising;
#pragma unroll
      for (int i = 0; i < kHeldUpdates; ++i) OrderKeys(own[i], theirs[i], keeps_lower);
    }
    OrderKeys(own[0], own[2], rising);
    OrderKeys(own[1], own[3], rising);
    OrderKeys(own[0], own[1], rising);
    OrderKeys(own[2], own[3], rising);
  }
}

// A team's share of the block's updates.
template <typename Source>
struct Stretch {
  uint32_t* keys;  // Sorted.
  Source* values;  // In order of position.
  int team;
  int member;

  __forceinline__ int size() const { return team * kHeldUpdates; }
  // Neighbouring members take neighbouring slots, so that their accesses coalesce.
  __forceinline__ int Slot(int i) const { return i * team + member; }
  __forceinline__ uint32_t Destination(int slot) const {
    return (slot >= 0 && slot < size() ? keys[slot] : kNoUpdate) / kBlockUpdates;
  }
  __forceinline__ Source Value(int slot) const { return values[keys[slot] % kBlockUpdates]; }
};

// Stores the values of `count` updates from the position `first` on, and gives this thread's keys.
template <typename Source>
__forceinline__ void ReadUpdates(const ScatterArguments& p, const Starts& starts, int64_t first,
                                 int count, const Stretch<Source>& stretch, uint32_t* own) {
  int64_t indices[kHeldUpdates] = {};
  Source values[kHeldUpdates] = {};
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i) {
    if (stretch.Slot(i) >= count) continue;
    indices[i] = IndexAt(p, starts.of[0], first + stretch.Slot(i));
    values[i] = At<Source>(p.source, starts.of[1], first + stretch.Slot(i));
  }
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i) {
    const int slot = stretch.Slot(i);
    stretch.values[slot] = values[i];
    const bool lands = slot < count && Resolve(p, indices[i]);
    own[i] = lands ? static_cast<uint32_t>(indices[i] * kBlockUpdates + slot) : kNoUpdate;
  }
}

template <typename T, typename Source>
__forceinline__ void MakeUpdates(const ScatterArguments& p, int64_t start,
                                 const Stretch<Source>& stretch) {
  constexpr uint32_t kNowhere = kNoUpdate / kBlockUpdates;
  const bool assigns = p.combine == Combine::kAssign;
  uint32_t destinations[kHeldUpdates];
  T results[kHeldUpdates] = {};
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i) {
    const int slot = stretch.Slot(i);
    const uint32_t destination = stretch.Destination(slot);
    const bool leads = stretch.Destination(assigns ? slot + 1 : slot - 1) != destination;
    destinations[i] = leads ? destination : kNowhere;
    if (destinations[i] != kNowhere && !assigns) results[i] = At<T>(p.out, start, destination);
  }
#pragma unroll
  for (int i = 0; i < kHeldUpdates; ++i) {
    if (destinations[i] == kNowhere) continue;
    int slot = stretch.Slot(i);
#pragma unroll 1
    do {
      const T value = Widened<T>(stretch.Value(slot));
      results[i] = assigns ? value : Combined(p.combine, results[i], value);
    } while (stretch.Destination(++slot) == destinations[i]);
    At<T>(p.out, start, destinations[i]) = results[i];
  }
}

template <typename T, typename Source = T>
__forceinline__ void ScatterInBlock(const BlockScatterArguments& arguments) {
  __shared__ uint32_t keys[kBlockUpdates];
  __shared__ Source values[kBlockUpdates];
  const ScatterArguments& p = arguments.scatter;
  const int thread = static_cast<int>(threadIdx.x);
  const int team = 1 << arguments.team_bits;
  const int member = thread & (team - 1);
  const int base = (thread - member) * kHeldUpdates;
  const Stretch<Source> stretch = {keys + base, values + base, team, member};
  const int64_t line = Item() >> arguments.team_bits;
  const bool live = line < p.lines.count;
  const Starts starts = Locate(p.lines, live ? line : 0);

  const auto length = static_cast<int64_t>(p.length.value);
  for (int64_t first = 0; first < length; first += stretch.size()) {
    const int count = live ? static_cast<int>(Min<int64_t>(length - first, stretch.size())) : 0;
    uint32_t own[kHeldUpdates];
    ReadUpdates(p, starts, first, count, stretch, own);
    SortOverTeam(own, member, team, keys);
#pragma unroll
    for (int i = 0; i < kHeldUpdates; ++i) stretch.keys[member * kHeldUpdates + i] = own[i];
    BlockBarrier();
    MakeUpdates<T>(p, starts.of[2], stretch);
    // The next stretch may update the same destinations from other threads.
    BlockBarrier();
  }
}
