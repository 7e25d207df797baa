// The operators' cases merge only as many runs as the machine has threads.
#include "backends/host/families/sorted_runs.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace opzero::host {
namespace {

template <typename Word>
class MergerTest : public testing::Test {
 protected:
  static constexpr int64_t kCount = 70001;

  // Spread over every bit of a word.
  static Word NthWord(int64_t n) { return ~Word{0} / kCount * n; }

  // Deals the words out in order, `streak` at a time, and expects them back from `rank` on.
  static void ExpectMerges(int run_count, int64_t streak, int64_t rank) {
    std::mt19937 random(run_count);
    std::vector<std::vector<Word>> runs(run_count);
    size_t chosen = 0;
    for (int64_t n = 0; n < kCount; ++n) {
      if (n % streak == 0) chosen = random() % runs.size();
      runs[chosen].push_back(NthWord(n));
    }
    const std::vector<typename Merger<Word>::Run> views(runs.begin(), runs.end());
    Merger<Word> merger(views, rank);
    while (rank < kCount) {
      const auto batch = merger.Next();
      ASSERT_FALSE(batch.empty());
      for (const Word word : batch) ASSERT_TRUE(word == NthWord(rank++)) << "rank " << rank - 1;
    }
    EXPECT_EQ(rank, kCount);
  }
};

using Words = testing::Types<NarrowWord, WideWord>;
TYPED_TEST_SUITE(MergerTest, Words);

TYPED_TEST(MergerTest, YieldsEveryWordInOrderFromAnyRank) {
  for (const int runs : {1, 2, 3, Merger<TypeParam>::kMostRuns}) {
    // Long streaks leave some runs empty.
    for (const int64_t streak : {1, 5003}) {
      for (const int64_t rank : {int64_t{0}, int64_t{1}, this->kCount / 3, this->kCount - 1}) {
        SCOPED_TRACE(testing::Message() << runs << " runs, streak " << streak << ", from " << rank);
        this->ExpectMerges(runs, streak, rank);
      }
    }
  }
}

}  // namespace
}  // namespace opzero::host
