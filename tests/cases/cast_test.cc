// Cast and InplaceCopy.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using CastTest = DeviceTest;

// A sample of one pair in four still has every dtype as a source and as a target.
TEST_F(CastTest, EveryPairOfDtypes) {
  size_t pair = 0;
  for (const aclDataType from : ref::kAllTypes) {
    const Array x = ref::Cat({ref::Extremes(from), Random(from, {100})}, 0);
    for (const aclDataType to : ref::kAllTypes) {
      if (IsSampled(pair++, 4))
        ExpectRuns(OP(aclnnCast), {x, to, Out(ref::Cast(x, to))}, kOneLaunch);
    }
  }
}

TEST_F(CastTest, EverySixteenBitFloat) {
  const Tensor patterns = In(Iota(ACL_UINT16, {65536}));
  for (const aclDataType dtype : {ACL_FLOAT16, ACL_BF16}) {
    const Tensor x = patterns.WithDataType(dtype);
    const Array wide = ref::Cast(x.values(), ACL_FLOAT);
    ExpectRuns(OP(aclnnCast), {x, ACL_FLOAT, Out(wide)});
    // Each of them plus half of its last place, which is a tie, and the float32 on either side.
    const int tie = dtype == ACL_BF16 ? 0x8000 : 0x1000;
    const Array bits = In(wide).WithDataType(ACL_INT32).values().Reshaped({65536, 1});
    const Tensor near_ties =
        In(ref::Add(bits, Vector(ACL_INT32, {tie - 1, tie, tie + 1}))).WithDataType(ACL_FLOAT);
    ExpectRuns(OP(aclnnCast), {near_ties, dtype, Out(ref::Cast(near_ties.values(), dtype))});
  }
}

TEST_F(CastTest, ValuesOutOfRange) {
  const auto expect_cast = [](const Array& x, const Array& result) {
    ExpectRuns(OP(aclnnCast),
               {ref::Repeat(x, {13}), result.dtype(), Out(ref::Repeat(result, {13}))});
  };
  expect_cast(Vector(ACL_INT32, {300, -129, 128}), Vector(ACL_INT8, {44, 127, -128}));
  expect_cast(Vector(ACL_FLOAT, {65519, 65520}), ref::FromBits(ACL_FLOAT16, {0x7BFF, 0x7C00}));
  expect_cast(Vector(ACL_FLOAT, {0.25, 256, -0.0, kNan}), Vector(ACL_BOOL, {1, 1, 0, 1}));
  expect_cast(Vector(ACL_FLOAT, {-2.9, 2.9, kNan}), Vector(ACL_INT32, {-2, 2, 0}));
  expect_cast(Vector(ACL_FLOAT, {-3, 3e10, kInf}), Vector(ACL_UINT8, {0, 255, 255}));
}

TEST_F(CastTest, ACopyKeepsEveryBit) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const Array x = RandomBits(ref::kAllTypes[i], {7, 1, 301});
    ExpectRuns(OP(aclnnInplaceCopy), {Out(x, NthLayout(i)), In(x, NthLayout(i / 2))}, kOneLaunch);
  }
}

TEST_F(CastTest, ACopyConvertsToAnyDtypeAndBroadcasts) {
  const Array src = Random(ACL_FLOAT, {5, 1});
  const Array wide = ref::Expand(src, {3, 5, 67});
  ExpectRuns(OP(aclnnInplaceCopy), {Out(wide), src}, kOneLaunch);
  ExpectRuns(OP(aclnnInplaceCopy), {Out(ref::Cast(wide, ACL_INT8), kGapped), src}, kOneLaunch);
  const Array complexes = Random(ACL_COMPLEX64, {9});
  ExpectRuns(OP(aclnnInplaceCopy), {Out(ref::Cast(complexes, ACL_FLOAT)), complexes}, kOneLaunch);
}

TEST_F(CastTest, ACopyOntoItselfLaunchesNothing) {
  const Tensor x = In(Random(ACL_FLOAT, {4, 5}), kGapped);
  ExpectRuns(OP(aclnnInplaceCopy), {x, x}, kNoLaunch);
}

TEST_F(CastTest, ViewsOnBothSides) {
  const Array x = Random(ACL_FLOAT, {301, 517});
  const Array rounded = ref::Cast(x, ACL_BF16);
  ExpectRuns(OP(aclnnCast), {x, ACL_BF16, Out(rounded)}, kOneLaunch);
  ExpectRuns(OP(aclnnCast), {In(x, kPermuted), ACL_BF16, Out(rounded, kPaddedRows)}, kOneLaunch);
  ExpectRuns(OP(aclnnCast), {In(x, kReversed), ACL_BF16, Out(rounded, kShifted)}, kOneLaunch);
}

TEST_F(CastTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {0, 3});
  ExpectRuns(OP(aclnnCast), {empty, ACL_INT8, Out(Array(ACL_INT8, {0, 3}))}, kNoLaunch);
  ExpectRuns(OP(aclnnInplaceCopy), {Out(empty), Iota(ACL_FLOAT, {3})}, kNoLaunch);
  ExpectRuns(OP(aclnnCast),
             {Array(ACL_FLOAT, {}, {-2.5}), ACL_INT32, Out(Array(ACL_INT32, {}, {-2}))});
}

TEST_F(CastTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_INT32, {2, 3});
  ExpectNullsRefused(OP(aclnnCast), {x, ACL_INT32, out}, {"x", "", "out"});
  ExpectNullsRefused(OP(aclnnInplaceCopy), {out, x}, {"dst", "src"});
  ExpectTypeRefused(OP(aclnnCast), {x, ACL_INT64, out}, {"out", "int32", "int64"});
  ExpectRefused(OP(aclnnCast), {x, ACL_INT32, Blank(ACL_INT32, {6})}, {"out", "[6]", "[2, 3]"});
  ExpectTypeRefused(OP(aclnnCast), {x, ACL_STRING, out}, {"dtype", "string"});
  ExpectTypeRefused(OP(aclnnCast), {x, 23, out}, {"dtype", "23"});
  ExpectRefused(OP(aclnnInplaceCopy), {Blank(ACL_FLOAT, {3}), x}, {"src", "[2, 3]", "[3]"});
  ExpectRefused(OP(aclnnInplaceCopy), {Blank(ACL_FLOAT, {2, 4}), x}, {"src", "[2, 3]", "[2, 4]"});
}

}  // namespace
}  // namespace harness
