// Sorting, selecting and merging the words of sort_words.h.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "backends/host/families/sort_words.h"
#include "backends/host/threads.h"
#include "hwy/contrib/sort/vqsort.h"

namespace opzero::host {

inline uint64_t* ForHighway(NarrowWord* words) { return words; }
inline hwy::uint128_t* ForHighway(WideWord* words) {
  return reinterpret_cast<hwy::uint128_t*>(words);
}

template <typename Word>
void SortWords(Word* words, int64_t count) {
  hwy::VQSort(ForHighway(words), count, hwy::SortAscending());
}

// Moves the `k` smallest words to the front, with the largest of them last.
template <typename Word>
void SelectWords(Word* words, int64_t count, int64_t k) {
  hwy::VQSelect(ForHighway(words), count, k - 1, hwy::SortAscending());
}

// Yields the union of sorted runs in order, a batch at a time, from any rank on.
template <typename Word>
class Merger {
 public:
  using Run = std::span<const Word>;
  static constexpr int kMostRuns = 64;

  Merger(std::span<const Run> runs, int64_t rank) : runs_(storage_.data(), runs.size()) {
    std::ranges::copy(runs, runs_.begin());
    // Finds the word of that rank bit by bit: it is the largest with no more than `rank` below.
    Word first = 0;
    for (Word bit = ~(~Word{0} >> 1); rank != 0 && bit != 0; bit >>= 1) {
      int64_t below = 0;
      for (const Run run : runs_) below += CountBelow(run, first | bit);
      if (below <= rank) first |= bit;
    }
    for (Run& run : runs_) run = run.subspan(CountBelow(run, first));
  }

  Merger(const Merger&) = delete;
  Merger& operator=(const Merger&) = delete;

  // The batch lies in a run or in this thread's scratch memory.
  Run Next() {
    // The bound leaves each run at most a step's worth, and one run exactly that.
    constexpr size_t kStep = 1024;
    Word bound = ~Word{0};
    for (const Run run : runs_) {
      if (run.size() > kStep) bound = std::min(bound, run[kStep]);
    }
    std::array<Run, kMostRuns> pieces;
    size_t count = 0;
    for (Run& run : runs_) {
      const size_t taken = CountBelow(run.first(std::min(run.size(), kStep)), bound);
      if (taken != 0) pieces[count++] = run.first(taken);
      run = run.subspan(taken);
    }
    if (count == 1) return pieces[0];

    auto* batch = reinterpret_cast<Word*>(Scratch(kMostRuns * kStep * sizeof(Word)));
    if (count == 2) return {batch, MergeTwo(pieces[0], pieces[1], batch)};
    // Within the cache, a vector sort outruns a scalar merge of many runs.
    Word* end = batch;
    for (const Run piece : std::span(pieces).first(count)) end = std::ranges::copy(piece, end).out;
    SortWords(batch, end - batch);
    return {batch, end};
  }

 private:
  static size_t CountBelow(Run run, Word bound) {
    return std::ranges::lower_bound(run, bound) - run.begin();
  }

  // Unlike std::merge, it has no branch that depends on the data.
  static Word* MergeTwo(Run a, Run b, Word* out) {
    size_t i = 0;
    size_t j = 0;
    while (i < a.size() && j < b.size()) {
      const Word left = a[i];
      const Word right = b[j];
      *out++ = std::min(left, right);
      i += static_cast<size_t>(left < right);
      j += static_cast<size_t>(left >= right);
    }
    return std::ranges::copy(i < a.size() ? a.subspan(i) : b.subspan(j), out).out;
  }

  std::array<Run, kMostRuns> storage_;
  std::span<Run> runs_;
};

}  // namespace opzero::host
