// A sort word holds an element's key in its upper half and its position in the lower. Words are
// all different, and their order as unsigned integers is the order that a stable sort wants.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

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

// The element that a word was made from, unless its key is one that several values share.
template <typename Bits, typename Word>
std::optional<Bits> ElementOf(const KeyRule& rule, Word word) {
  const auto bits = static_cast<Bits>(word >> kPositionBits<Word> ^ rule.flipped);
  if (rule.is_bool) return std::nullopt;
  if (rule.infinity == 0) return bits;
  constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
  const auto magnitude = std::min(bits, static_cast<Bits>(-bits));
  if (magnitude == 0 || magnitude > rule.infinity) return std::nullopt;
  return static_cast<Bits>((bits & kSign) | magnitude);
}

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
