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

// Undoes a key. It has no branch, so that loops of it are vectorised.
template <typename Bits>
class KeyReader {
 public:
  explicit KeyReader(const KeyRule& rule)
      : flipped_(static_cast<Bits>(rule.flipped)),
        sign_(rule.infinity != 0 ? kSign : 0),
        least_(rule.infinity != 0 ? 1 : 0),
        span_(static_cast<Bits>(rule.is_bool ? 0 : rule.infinity - 1)) {}

  // The element that a word was made from, unless its key IsShared.
  template <typename Word>
  Bits ElementOf(Word word) const {
    const auto bits = static_cast<Bits>(static_cast<Bits>(word >> kPositionBits<Word>) ^ flipped_);
    return (bits & sign_) != 0 ? static_cast<Bits>(sign_ - bits) : bits;
  }

  // Whether several values have this element's key: zeros, NaNs and true.
  bool IsShared(Bits element) const {
    return static_cast<Bits>((element & ~sign_) - least_) > span_;
  }

 private:
  static constexpr auto kSign = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));

  Bits flipped_;
  Bits sign_;   // Of a float.
  Bits least_;  // The magnitudes that stand for one value each.
  Bits span_;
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
