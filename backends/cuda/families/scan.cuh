// Scans along lines, in which "sum" stands for any combiner.
// The order of additions depends only on the schedule.
#pragma once

#include "opzero/lines.cuh"

template <typename Sum>
__forceinline__ Sum Plus(Sum a, Sum b) {
  return Add(a, b);
}
__forceinline__ Bool Plus(Bool a, Bool b) { return Or(a, b); }

// The neutral values are the floats 0, 1, minus infinity and infinity. Casts saturate, so the
// infinities serve integers too.
#define OPZ_COMBINER(name, function, neutral_bits)         \
  struct name {                                            \
    static constexpr uint32_t kNeutralBits = neutral_bits; \
    template <typename Sum>                                \
    static __forceinline__ Sum Apply(Sum a, Sum b) {       \
      return function(a, b);                               \
    }                                                      \
  };
OPZ_COMBINER(ByAdding, Plus, 0)
OPZ_COMBINER(ByMultiplying, Mul, 0x3F800000)
OPZ_COMBINER(ByMax, Max, 0xFF800000)
OPZ_COMBINER(ByMin, Min, 0x7F800000)
#undef OPZ_COMBINER

template <typename Sum, typename By>
__forceinline__ Sum Neutral() {
  return Cast<Sum>(BitCast<float>(By::kNeutralBits));
}

template <typename Sum>
struct Prefix {
  Sum before;
  Sum total;
};

// Sums `own` over the threads on this thread's line: those before it, and all.
template <typename By = ByAdding, typename Sum>
__forceinline__ Prefix<Sum> ScanThreads(const ScanSchedule& schedule, Sum own, Sum* shared) {
  const int thread = static_cast<int>(threadIdx.x);
  const int side = 1 << schedule.side_bits;
  const int team = side << schedule.along_bits;
  const int span = Min(team, kWarpSize);
  const int within = thread & (span - 1);
  const int last = span - side + (within & (side - 1));

  Sum before = Neutral<Sum, By>();
  if (side < span) {
    for (int distance = side; distance < span; distance *= 2) {
      const Sum earlier = ShuffleUp(own, distance);
      if (within >= distance) own = By::Apply(earlier, own);
    }
    const Sum earlier = ShuffleUp(own, side);
    if (within >= side) before = earlier;
  }
  if (team == span) return {before, Shuffle(own, (thread - within + last) & (kWarpSize - 1))};

  shared[thread] = own;
  BlockBarrier();
  Sum total = Neutral<Sum, By>();
  const int first = thread & -team;
  for (int warp = first; warp < first + team; warp += kWarpSize) {
    if (warp == thread - within) before = By::Apply(total, before);
    total = By::Apply(total, shared[warp + last]);
  }
  BlockBarrier();
  return {before, total};
}

// These move all of a thread's items at once if the line can, and say whether it could.
template <typename Line, typename Sum>
__forceinline__ bool ReadItems(const Line& line, int64_t first, Sum* terms) {
  if constexpr (requires { line.ReadItems(first, terms); }) {
    return line.ReadItems(first, terms);
  } else {
    return false;
  }
}

template <typename Line, typename Sum>
__forceinline__ bool WriteItems(const Line& line, int64_t first, const Sum* sums) {
  if constexpr (requires { line.WriteItems(first, sums); }) {
    return line.WriteItems(first, sums);
  } else {
    return false;
  }
}

// Line(p, number) has Read(position), which gives a term, and Write(position, term, sum), where the
// sum includes the term.
template <typename Sum, typename Line, typename By = ByAdding, typename Arguments>
__forceinline__ void ScanLines(const Arguments& p) {
  __shared__ Sum shared[kBlockThreads];
  const ScanSchedule& schedule = p.schedule;
  const int thread = static_cast<int>(threadIdx.x);
  const int along = 1 << schedule.along_bits;
  const int place = thread >> schedule.side_bits & (along - 1);
  const int team = thread >> (schedule.side_bits + schedule.along_bits);
  const int part = static_cast<int>(blockIdx.y);
  const int64_t begin = part * schedule.part_length;
  const int64_t end = Min(begin + schedule.part_length, schedule.length);
  Sum* const part_sums = static_cast<Sum*>(schedule.part_sums);
  const int64_t number = (int64_t{blockIdx.x} << (kBlockBits - schedule.along_bits)) +
                         (team << schedule.side_bits) + (thread & ((1 << schedule.side_bits) - 1));
  const bool live = number < schedule.lines;
  const Line line(p, live ? number : 0);

  Sum carry = Neutral<Sum, By>();
  if (!schedule.only_sums && part > 0) {
    for (int earlier = place; live && earlier < part; earlier += along) {
      carry = By::Apply(carry, part_sums[number * schedule.parts + earlier]);
    }
    carry = ScanThreads<By>(schedule, carry, shared).total;
  }

  for (int64_t step = begin; step < end; step += along * kScanItems) {
    const int64_t first = step + place * kScanItems;
    const int count =
        live ? static_cast<int>(Min<int64_t>(Max<int64_t>(end - first, 0), kScanItems)) : 0;
    Sum terms[kScanItems];
    Sum sum = Neutral<Sum, By>();
    if (count < kScanItems || !ReadItems(line, first, terms)) {
#pragma unroll
      for (int i = 0; i < kScanItems; ++i) {
        terms[i] = i < count ? line.Read(first + i) : Neutral<Sum, By>();
      }
    }
#pragma unroll
    for (const Sum term : terms) sum = By::Apply(sum, term);
    const Prefix<Sum> prefix = ScanThreads<By>(schedule, sum, shared);
    sum = By::Apply(carry, prefix.before);
    carry = By::Apply(carry, prefix.total);
    if (schedule.only_sums) continue;
    Sum sums[kScanItems];
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) sums[i] = sum = By::Apply(sum, terms[i]);
    if (count == kScanItems && WriteItems(line, first, sums)) continue;
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) {
      if (i < count) line.Write(first + i, terms[i], sums[i]);
    }
  }
  if (schedule.only_sums && live && place == 0) part_sums[number * schedule.parts + part] = carry;
}

// Whether a thread's items, from `first` on, make whole vectors. It has the same items either way.
template <typename T>
__forceinline__ bool AreVectors(const Strand& strand, const T* first) {
  constexpr uint64_t kWidest = 16;
  constexpr uint64_t kBytes = kScanItems * sizeof(T) < kWidest ? kScanItems * sizeof(T) : kWidest;
  return strand.step == 1 && reinterpret_cast<uint64_t>(first) % kBytes == 0;
}

template <typename T, typename Sum>
struct SummedLine {
  __forceinline__ SummedLine(const ScanArguments& p, int64_t number)
      : p(p), starts(Locate(p.lines, number)) {}

  __forceinline__ Sum Read(int64_t position) const {
    return Cast<Sum>(At<T>(p.x, starts.of[0], position));
  }
  __forceinline__ void Write(int64_t position, Sum /*term*/, Sum sum) const {
    At<T>(p.out, starts.of[1], position) = Cast<T>(sum);
  }

  __forceinline__ bool ReadItems(int64_t first, Sum* terms) const {
    const T* const address = &At<T>(p.x, starts.of[0], first);
    if (!AreVectors(p.x, address)) return false;
    T items[kScanItems];
    LoadVector<kScanItems>(items, address);
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) terms[i] = Cast<Sum>(items[i]);
    return true;
  }
  __forceinline__ bool WriteItems(int64_t first, const Sum* sums) const {
    T* const address = &At<T>(p.out, starts.of[1], first);
    if (!AreVectors(p.out, address)) return false;
    T items[kScanItems];
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) items[i] = Cast<T>(sums[i]);
    StoreVector<kScanItems>(address, items);
    return true;
  }

  const ScanArguments& p;
  Starts starts;
};

template <typename T, typename Sum, typename By>
__forceinline__ void Scan(const ScanArguments& p) {
  ScanLines<Sum, SummedLine<T, Sum>, By>(p);
}
