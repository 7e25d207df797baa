// Sorts of the narrow words of sort_words.h that use the bits of their keys. They are stable rather
// than compare positions, so words must come in order of position.
#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "backends/host/families/sort_words.h"
#include "backends/host/threads.h"

namespace opzero::host {

// `spare` has room for as many words. Without it, this thread's scratch memory serves.
void SortByKey(std::span<NarrowWord> words, NarrowWord* spare = nullptr);

// Sorts a line that is too long for the cache, by dealing its words into buckets that are not.
class BucketSort {
 public:
  static constexpr int64_t kLeastLength = 1 << 15;
  static constexpr int64_t kMostPacked = 256;

  // Writes the words of at most kMostPacked elements.
  using Pack = absl::FunctionRef<void(Range elements, NarrowWord* words)>;
  // Takes sorted words, the first of which has this rank.
  using Emit = absl::FunctionRef<void(std::span<const NarrowWord> words, int64_t rank)>;

  BucketSort(int64_t length, int shares);

  // How many words `memory` holds.
  int64_t room() const;

  // Packs every element before it emits any. Emits nothing and returns false if the keys cluster
  // so that one thread would be left with most of the work.
  bool Run(Pack pack, Emit emit, NarrowWord* memory) const;

 private:
  int64_t digit_count() const { return (int64_t{1} << digit_bits_) + 2; }

  int64_t length_;
  int shares_;
  int digit_bits_;
};

}  // namespace opzero::host
