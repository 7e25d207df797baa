// A formula as instructions on vectors of eight 32-bit lanes, each of which makes a new value.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace opzero::host::compiler {

inline constexpr int kLanes = 8;
inline constexpr int kNoLine = -1;

// Each is one AVX2 instruction, with its arguments in that one's order unless it says otherwise.
enum class Code : uint8_t {
  kConstant,  // Its immediate is the constant's number.
  // Of the stream that the immediate names. Narrow elements are packed at the start of each block.
  kRead,
  kWrite,
  kSum,  // Adds up its argument along a row, and writes that as the row's one element.
  kAdd,  // These may swap their arguments.
  kMul,
  kAnd,
  kOr,
  kXor,
  kAddIntegers,
  kMinUnsigned,
  kEqualIntegers,
  kSub,  // These may not.
  kDiv,
  kMin,
  kMax,
  kAndNot,
  kSubIntegers,
  kCompare,
  kShuffleBytes,
  kShuffleLanes,
  kMulAdd,     // a b + c
  kNegMulAdd,  // c - a b
  kSelect,     // a ? b : c
  kSqrt,       // These have one argument.
  kRound,
  kShiftLeft,
  kShiftRight,
  kToFloats,
  kToHalves,
  kFromHalves,
  kUpperBlock,
};

// How often a value changes.
enum class Pace : uint8_t { kNever, kEachRow, kEachVector };

struct Line {
  bool is_output() const { return code == Code::kWrite || code == Code::kSum; }

  Code code;
  int immediate = 0;
  std::array<int, 3> args = {kNoLine, kNoLine, kNoLine};  // Earlier lines.
  Pace pace = Pace::kNever;
};

using Constant = std::array<uint32_t, kLanes>;

struct Listing {
  std::vector<Line> lines;  // The outputs come last.
  std::vector<Constant> constants;
  std::vector<int> element_sizes;  // By stream.
};

}  // namespace opzero::host::compiler
