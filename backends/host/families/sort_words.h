// A sort word holds an element's key in its upper half and its position in the lower. Words are
// all different, and their order as unsigned integers is the order that a stable sort wants.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opdev/data_type.h"

namespace opzero::host {

using NarrowWord = uint64_t;
using WideWord = __uint128_t;

template <typename Word>
inline constexpr int kPositionBits = 4 * sizeof(Word);

template <typename Word>
constexpr int64_t PositionOf(Word word) {
  return static_cast<int64_t>(word << kPositionBits<Word> >> kPositionBits<Word>);
}

// How an element's bits become its key.
struct KeyRule {
  static KeyRule For(op::DataType dtype, bool descending);

  bool is_bool;
  uint64_t infinity;  // Its bits, or 0 if the dtype has none.
  uint64_t flipped;   // The bits to invert at the end.
};

// Writes the words of `count` consecutive elements, whose positions start at `first`, and returns
// how many it wrote. If there is a `bound`, that is only those with a smaller key than it has.
template <typename Word>
using PackFunction = int64_t (*)(const KeyRule& rule, const std::byte* elements, int64_t first,
                                 int64_t count, const Word* bound, Word* words);

// For elements of `size` bytes, which is at most half a word.
template <typename Word>
PackFunction<Word> FindPack(int size);
template <>
PackFunction<NarrowWord> FindPack(int size);
template <>
PackFunction<WideWord> FindPack(int size);

}  // namespace opzero::host
