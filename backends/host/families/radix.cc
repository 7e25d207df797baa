#include "backends/host/families/radix.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "backends/host/families/sorted_runs.h"
#include "backends/host/loops/loop.h"

namespace opzero::host {
namespace {

using Word = NarrowWord;
using Count = uint32_t;

// Up to here a sorting network takes all the words at once.
constexpr size_t kMostForNetwork = 32;
// Fewer words than counters do not repay counting, and more than these leave the cache.
constexpr size_t kLeastForRadix = 512;
constexpr size_t kMostForRadix = 1 << 18;
constexpr size_t kMostForPrefixes = 2048;
constexpr int kLeastPassBits = 8;
constexpr int kMostPassBits = 11;

// More buckets would be more streams of stores than the cache holds.
constexpr int64_t kUsualBuckets = 1024;
constexpr int64_t kLeastBucket = 2048;

constexpr int64_t kWordsInLine = kCacheLine / sizeof(Word);

constexpr int64_t KeyOf(Word word) { return static_cast<int64_t>(word >> kPositionBits<Word>); }
constexpr int BitsIn(uint64_t value) { return static_cast<int>(std::bit_width(value)); }

// How far the keys spread.
struct Spread {
  Word base;  // Subtracting it makes the least key 0.
  int bits;
};

Spread SpreadOf(std::span<const Word> words) {
  Word lowest = ~Word{0};
  Word highest = 0;
#pragma GCC unroll 4
  for (const Word word : words) {
    lowest = std::min(lowest, word);
    highest = std::max(highest, word);
  }
  return {lowest - PositionOf(lowest), BitsIn(KeyOf(highest) - KeyOf(lowest))};
}

// Stores each word at `place(word)`. Finding several places before storing keeps the loads of the
// counters from waiting on those stores' addresses.
template <typename Place>
void Deal(std::span<const Word> words, Place place) {
  constexpr size_t kAtOnce = 8;
  size_t at = 0;
  for (; at + kAtOnce <= words.size(); at += kAtOnce) {
    std::array<Word*, kAtOnce> places;
    for (size_t i = 0; i < kAtOnce; ++i) places[i] = place(words[at + i]);
    for (size_t i = 0; i < kAtOnce; ++i) *places[i] = words[at + i];
  }
  for (const Word word : words.subspan(at)) *place(word) = word;
}

// A counting sort for each digit, from the lowest.
void SortByDigits(std::span<Word> words, Word* spare, Spread spread, int passes) {
  const auto width = static_cast<int>(DivideUp(spread.bits, passes));
  const Word mask = (Word{1} << width) - 1;
  std::array<Count, 1 << kMostPassBits> counts;
  std::array<Count, 1 << kMostPassBits> places;
  std::fill_n(counts.begin(), mask + 1, 0);
#pragma GCC unroll 4
  for (const Word word : words) ++counts[KeyOf(word - spread.base) & mask];

  Word* from = words.data();
  Word* to = spare;
  for (int pass = 0; pass < passes; ++pass, std::swap(from, to)) {
    std::exclusive_scan(counts.begin(), counts.begin() + mask + 1, places.begin(), Count{0});
    const auto digits = [spread, shift = kPositionBits<Word> + pass * width](Word word) {
      return (word - spread.base) >> shift;
    };
    if (pass + 1 == passes) {
      Deal({from, words.size()}, [&](Word word) { return to + places[digits(word)]++; });
      continue;
    }
    std::fill_n(counts.begin(), mask + 1, 0);
    Deal({from, words.size()}, [&](Word word) {
      ++counts[digits(word) >> width & mask];
      return to + places[digits(word) & mask]++;
    });
  }
  if (from != words.data()) std::copy_n(from, words.size(), words.begin());
}

// A vector holds twice as many half words, each the start of a key above its word's place. Few keys
// start alike, and those are put right afterwards.
void SortByPrefixes(std::span<Word> words, Word* spare, Spread spread) {
  const size_t count = words.size();
  const uint32_t place_mask = std::bit_ceil(count) - 1;
  std::array<uint32_t, kMostForPrefixes> halves;
  for (uint32_t i = 0; i < count; ++i) {
    spare[i] = words[i];
    halves[i] = (static_cast<uint32_t>((words[i] - spread.base) >> spread.bits) & ~place_mask) | i;
  }
  hwy::VQSort(halves.data(), count, hwy::SortAscending());
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) words[i] = spare[halves[i] & place_mask];
  for (size_t end = 1; end < count; ++end) {
    if (words[end - 1] < words[end]) [[likely]]
      continue;
    const auto alike = [&, half = halves[end]](size_t i) {
      return (halves[i] ^ half) <= place_mask;
    };
    size_t first = end - 1;
    while (first > 0 && alike(first - 1)) --first;
    while (end < count && alike(end)) ++end;
    if (end - first == 2) {
      std::swap(words[first], words[first + 1]);
    } else {
      SortWords(&words[first], static_cast<int64_t>(end - first));
    }
  }
}

// Divides the range that most keys lie in evenly, and has a digit for each side of it.
struct Digits {
  int64_t lowest;
  int shift;
  int64_t last;

  int64_t Of(Word word) const {
    return std::clamp<int64_t>(((KeyOf(word) - lowest) >> shift) + 1, 0, last);
  }
};

Digits SampleDigits(BucketSort::Pack pack, int64_t length, int bits) {
  constexpr int kSamples = 256;
  std::array<Word, kSamples> sample;
  const int64_t step = length / kSamples;
  for (int64_t i = 0; i < kSamples; ++i) {
    // Uneven steps, so that periodic data shows all its phases.
    pack({i * step + i * i % step, 1}, &sample[i]);
  }
  SortWords(sample.data(), kSamples);
  // Leaving out the extremes keeps an outlier from stretching the range.
  const int64_t lowest = KeyOf(sample[1]);
  const int shift = std::max(0, BitsIn(KeyOf(sample[kSamples - 2]) - lowest) - bits);
  return {lowest, shift, (int64_t{1} << bits) + 1};
}

template <typename Visitor>
void ForEachChunk(BucketSort::Pack pack, Range part, Visitor visit) {
  std::array<Word, BucketSort::kMostPacked> words;
  for (int64_t done = 0; done < part.count; done += BucketSort::kMostPacked) {
    const int64_t count = std::min(BucketSort::kMostPacked, part.count - done);
    pack({part.first + done, count}, words.data());
    visit(std::span<const Word>(words.data(), count));
  }
}

// Runs of neighbouring digits, which hold about equally many words.
struct Buckets {
  // Any two neighbours hold more than a usual bucket does.
  static constexpr int64_t kMost = 2 * kUsualBuckets + 1;

  int64_t count = 0;
  int64_t largest = 0;
  std::array<Count, kMost + 1> starts;
};

// `tables` has a row for each share and one more. Each share's row goes from its count for each
// digit to its place in each bucket, and the last row becomes each digit's bucket.
Buckets GroupDigits(Count* tables, int64_t digits, int shares, int64_t length) {
  const int64_t usual = std::max(kLeastBucket, DivideUp(length, kUsualBuckets));
  Count* bucket_of = tables + shares * digits;
  std::fill_n(bucket_of, digits, 0);
  for (int share = 0; share < shares; ++share) {
    std::transform(bucket_of, bucket_of + digits, tables + share * digits, bucket_of, std::plus());
  }
  Buckets buckets;
  Count place = 0;
  for (int64_t first = 0, end = 0; first < digits; first = end, ++buckets.count) {
    int64_t size = 0;
    for (; end < digits && (size == 0 || bucket_of[end] == 0 || size + bucket_of[end] <= usual);
         ++end) {
      size += std::exchange(bucket_of[end], buckets.count);
    }
    buckets.largest = std::max(buckets.largest, size);
    buckets.starts[buckets.count] = place;
    for (Count* row = tables; row != bucket_of; row += digits) {
      const Count held = std::reduce(row + first, row + end);
      row[buckets.count] = std::exchange(place, place + held);
    }
  }
  buckets.starts[buckets.count] = place;
  return buckets;
}

}  // namespace

void SortByKey(std::span<Word> words, Word* spare) {
  const size_t count = words.size();
  if (count <= kMostForNetwork) return SortWords(words.data(), std::ssize(words));
  const Spread spread = SpreadOf(words);
  if (spread.bits == 0) return;
  if (count > kMostForRadix) return SortWords(words.data(), std::ssize(words));
  if (spare == nullptr) {
    spare = reinterpret_cast<Word*>(Scratch(static_cast<int64_t>(words.size_bytes())));
  }
  const int widest = std::clamp(BitsIn(count) - 3, kLeastPassBits, kMostPassBits);
  const auto passes = static_cast<int>(DivideUp(spread.bits, widest));
  if (count < kLeastForRadix || (count <= kMostForPrefixes && passes > 2)) {
    SortByPrefixes(words, spare, spread);
  } else {
    SortByDigits(words, spare, spread, passes);
  }
}

BucketSort::BucketSort(int64_t length, int shares)
    : length_(length),
      shares_(shares),
      // Floats crowd into a few exponents, so there are many more digits than buckets.
      digit_bits_(std::clamp(BitsIn(length / shares) - 7, 1, 15)) {}

int64_t BucketSort::room() const {
  return length_ + DivideUp((shares_ + 1) * digit_count(), sizeof(Word) / sizeof(Count));
}

bool BucketSort::Run(Pack pack, Emit emit, Word* memory) const {
  const Digits digits = SampleDigits(pack, length_, digit_bits_);
  auto* tables = reinterpret_cast<Count*>(memory + length_);
  RunShares(shares_, [&](int share) {
    Count* counts = tables + share * digit_count();
    std::fill_n(counts, digit_count(), 0);
    ForEachChunk(pack, ShareOf(length_, share, shares_), [=](std::span<const Word> words) {
#pragma GCC unroll 4
      for (const Word word : words) ++counts[digits.Of(word)];
    });
  });

  const Buckets buckets = GroupDigits(tables, digit_count(), shares_, length_);
  // A digit that is a single key needs no sorting.
  if (shares_ > 1 && digits.shift > 0 && 2 * shares_ * buckets.largest > length_) return false;

  RunShares(shares_, [&](int share) {
    Count* places = tables + share * digit_count();
    const Count* bucket_of = tables + shares_ * digit_count();
    ForEachChunk(pack, ShareOf(length_, share, shares_), [=](std::span<const Word> words) {
      Deal(words, [=](Word word) {
        Word* place = memory + places[bucket_of[digits.Of(word)]]++;
        // The processor follows only a few streams by itself.
        __builtin_prefetch(place + kWordsInLine, 1, 2);
        return place;
      });
    });
  });
  RunShares(shares_, [&](int share) {
    const Range ranks = ShareOf(length_, share, shares_);
    for (int64_t i = 0; i < buckets.count; ++i) {
      const std::span words(memory + buckets.starts[i], memory + buckets.starts[i + 1]);
      const int64_t middle = buckets.starts[i] + std::ssize(words) / 2;
      if (middle < ranks.first || middle >= ranks.first + ranks.count) continue;
      SortByKey(words);
      emit(words, buckets.starts[i]);
    }
  });
  return true;
}

}  // namespace opzero::host
