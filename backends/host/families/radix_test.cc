// The operators' cases reach only the shares that the machine has threads for, and few spreads.
#include "backends/host/families/radix.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <vector>

namespace opzero::host {
namespace {

using Words = std::vector<NarrowWord>;

struct Keys {
  const char* name;
  uint32_t (*make)(uint32_t random, int64_t position);
  bool clustered = false;
};

constexpr Keys kKeys[] = {
    {"any", [](uint32_t random, int64_t) { return random; }},
    {"equal", [](uint32_t, int64_t) { return ~0U; }},
    {"few", [](uint32_t random, int64_t) { return random % 7; }},
    {"straddling", [](uint32_t random, int64_t) { return (1U << 31) - 30000 + random % 60000; }},
    {"falling", [](uint32_t, int64_t position) { return ~static_cast<uint32_t>(3 * position); }},
    {"with outliers",
     [](uint32_t random, int64_t position) {
       return position % 1999 == 7 ? random : (1U << 30) + random % 99991;
     }},
    {"in two clusters", [](uint32_t random, int64_t) { return (random & 1U << 31) + random % 999; },
     true},
};

Words MakeWords(const Keys& keys, int64_t count) {
  std::mt19937 random(count);
  Words words(count);
  for (int64_t i = 0; i < count; ++i) {
    words[i] = NarrowWord{keys.make(random(), i)} << kPositionBits<NarrowWord> | i;
  }
  return words;
}

// Words are all different, and their positions say which input each should be.
bool IsSortOf(const Words& sorted, const Words& input) {
  return std::ranges::adjacent_find(sorted, std::greater_equal()) == sorted.end() &&
         std::ranges::all_of(sorted,
                             [&](NarrowWord word) { return input.at(PositionOf(word)) == word; });
}

TEST(RadixTest, SortsEveryLengthAroundAChangeOfMethod) {
  for (const Keys& keys : kKeys) {
    for (const int64_t count : {0, 1, 32, 33, 511, 512, 2048, 2049, 9001, 1 << 18, (1 << 18) + 1}) {
      const Words input = MakeWords(keys, count);
      Words words = input;
      SortByKey(words);
      EXPECT_TRUE(IsSortOf(words, input)) << count << " keys, " << keys.name;
    }
  }
}

void ExpectBucketSort(const Keys& keys, int64_t count, int shares) {
  SCOPED_TRACE(testing::Message() << count << " keys, " << keys.name << ", " << shares
                                  << " shares");
  constexpr NarrowWord kGuard = 0x5A5A5A5A5A5A5A5A;
  const Words input = MakeWords(keys, count);
  const BucketSort sort(count, shares);
  EXPECT_LT(sort.room(), count + count / 32);
  Words memory(sort.room() + 1, kGuard);
  Words sorted(count);
  std::atomic<int64_t> emitted = 0;
  const bool done = sort.Run(
      [&](Range part, NarrowWord* to) { std::copy_n(&input.at(part.first), part.count, to); },
      [&](std::span<const NarrowWord> words, int64_t rank) {
        std::ranges::copy(words, &sorted.at(rank));
        emitted += std::ssize(words);
      },
      memory.data());
  EXPECT_EQ(memory.back(), kGuard);
  EXPECT_EQ(done, shares == 1 || !keys.clustered);
  EXPECT_EQ(emitted, done ? count : 0);
  EXPECT_TRUE(!done || IsSortOf(sorted, input));
}

TEST(RadixTest, BucketsSortUnlessOneThreadWouldDoMostOfTheWork) {
  for (const Keys& keys : kKeys) {
    for (const int shares : {1, 2, 7})
      ExpectBucketSort(keys, 7 * BucketSort::kLeastLength + 3, shares);
    ExpectBucketSort(keys, BucketSort::kLeastLength, 1);
  }
  // Enough for the most buckets.
  ExpectBucketSort(kKeys[0], 2'200'003, 64);
}

}  // namespace
}  // namespace opzero::host
