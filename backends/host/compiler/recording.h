// Vectors that compute nothing, but record what is done to them. They have as much of Highway's
// vocabulary as loops/vector_math.inc uses.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "backends/host/compiler/listing.h"

namespace opzero::host::compiler {

struct Vector {
  int line = kNoLine;
};

// All ones or all zeros in each lane.
using Mask = Vector;

struct IntegerVector {
  Vector bits;
};

// While it lives, it takes all that its thread does to vectors. Nothing is recorded twice.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  static Vector Add(Line line);
  static Vector Add(const Constant& constant);

  // What the outputs need, in an order that keeps few values waiting.
  Listing Finish() const;

 private:
  int CopyInto(Listing& listing, int line, std::vector<int>& copies) const;

  Listing listing_;
  std::vector<int> depths_;  // Of the longest way that leads to each line.
  std::map<std::tuple<Code, int, std::array<int, 3>>, int> known_;
};

Vector Apply(Code code, Vector a, Vector b = {}, Vector c = {});
Vector ApplyWith(int immediate, Code code, Vector a, Vector b = {});

Vector Splat(float x);
inline IntegerVector Integers(Vector x) { return {x}; }
inline Vector FromBits(IntegerVector x) { return x.bits; }
inline IntegerVector SplatInteger(int32_t x) { return {Splat(std::bit_cast<float>(x))}; }
inline Vector ToFloats(IntegerVector x) { return Apply(Code::kToFloats, x.bits); }
inline Vector OnesWhere(Mask mask) { return mask; }
inline IntegerVector MinUnsigned(IntegerVector a, IntegerVector b) {
  return {Apply(Code::kMinUnsigned, a.bits, b.bits)};
}
Vector Pick(const std::array<float, 4>& table, IntegerVector index);

namespace hn {

inline Vector Add(Vector a, Vector b) { return Apply(Code::kAdd, a, b); }
inline Vector Sub(Vector a, Vector b) { return Apply(Code::kSub, a, b); }
inline Vector Mul(Vector a, Vector b) { return Apply(Code::kMul, a, b); }
inline Vector Div(Vector a, Vector b) { return Apply(Code::kDiv, a, b); }
inline Vector Min(Vector a, Vector b) { return Apply(Code::kMin, a, b); }
inline Vector Max(Vector a, Vector b) { return Apply(Code::kMax, a, b); }
inline Vector Sqrt(Vector x) { return Apply(Code::kSqrt, x); }
inline Vector MulAdd(Vector a, Vector b, Vector c) { return Apply(Code::kMulAdd, a, b, c); }
inline Vector NegMulAdd(Vector a, Vector b, Vector c) { return Apply(Code::kNegMulAdd, a, b, c); }

inline Vector And(Vector a, Vector b) { return Apply(Code::kAnd, a, b); }
inline Vector Or(Vector a, Vector b) { return Apply(Code::kOr, a, b); }
inline Vector Xor(Vector a, Vector b) { return Apply(Code::kXor, a, b); }
inline Vector Not(Vector x) { return Xor(x, FromBits(SplatInteger(-1))); }
inline Vector OrAnd(Vector a, Vector b, Vector c) { return Or(a, And(b, c)); }
inline Vector Abs(Vector x) { return And(x, FromBits(SplatInteger(INT32_MAX))); }
inline Vector Neg(Vector x) { return Xor(x, Splat(-0.0F)); }
inline Vector CopySign(Vector size, Vector sign) { return OrAnd(Abs(size), sign, Splat(-0.0F)); }

// The immediates are those of vroundps and vcmpps.
inline Vector Round(Vector x) { return ApplyWith(8, Code::kRound, x); }
inline Vector Floor(Vector x) { return ApplyWith(9, Code::kRound, x); }
inline Vector Ceil(Vector x) { return ApplyWith(10, Code::kRound, x); }
inline Vector Trunc(Vector x) { return ApplyWith(11, Code::kRound, x); }
inline Mask Eq(Vector a, Vector b) { return ApplyWith(0, Code::kCompare, a, b); }
inline Mask IsEitherNaN(Vector a, Vector b) { return ApplyWith(3, Code::kCompare, a, b); }
inline Mask Ne(Vector a, Vector b) { return ApplyWith(4, Code::kCompare, a, b); }
inline Mask Lt(Vector a, Vector b) { return ApplyWith(17, Code::kCompare, a, b); }
inline Mask Le(Vector a, Vector b) { return ApplyWith(18, Code::kCompare, a, b); }
inline Mask Gt(Vector a, Vector b) { return Lt(b, a); }
inline Mask Ge(Vector a, Vector b) { return Le(b, a); }
inline Mask IsNaN(Vector x) { return IsEitherNaN(x, x); }

inline Vector IfThenElse(Mask mask, Vector a, Vector b) { return Apply(Code::kSelect, mask, a, b); }
inline Vector IfThenElseZero(Mask mask, Vector x) { return And(mask, x); }
inline Vector IfThenZeroElse(Mask mask, Vector x) { return Apply(Code::kAndNot, mask, x); }

inline IntegerVector Add(IntegerVector a, IntegerVector b) {
  return {Apply(Code::kAddIntegers, a.bits, b.bits)};
}
inline IntegerVector Sub(IntegerVector a, IntegerVector b) {
  return {Apply(Code::kSubIntegers, a.bits, b.bits)};
}
inline IntegerVector And(IntegerVector a, IntegerVector b) { return {And(a.bits, b.bits)}; }
template <int kBits>
IntegerVector ShiftLeft(IntegerVector x) {
  return {ApplyWith(kBits, Code::kShiftLeft, x.bits)};
}
template <int kBits>
IntegerVector ShiftRight(IntegerVector x) {
  return {ApplyWith(kBits, Code::kShiftRight, x.bits)};
}

}  // namespace hn
}  // namespace opzero::host::compiler
