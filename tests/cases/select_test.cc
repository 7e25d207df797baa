// SWhere and InplaceMaskedFillScalar.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using SelectTest = DeviceTest;

TEST_F(SelectTest, EveryDtype) {
  const Array mask = Random(ACL_BOOL, {131});
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const Array x = RandomBits(ref::kAllTypes[i], {131});
    const Array y = RandomBits(ref::kAllTypes[i], {131});
    if (IsSampled(i + 1, 3))
      ExpectRuns(OP(aclnnSWhere), {mask, x, y, Out(ref::Where(mask, x, y))}, kOneLaunch);
    if (IsSampled(i, 5)) {
      ExpectRuns(OP(aclnnInplaceMaskedFillScalar), {InOut(x, ref::MaskedFill(x, mask, 1)), mask, 1},
                 kOneLaunch);
    }
  }
}

TEST_F(SelectTest, AllThreeBroadcastAndTheValuesPromote) {
  const Array condition = RandomWhole(ACL_UINT8, {5, 1, 1}, 0, 2);
  const Array x = Random(ACL_INT32, {7, 1});
  const Array y = Random(ACL_FLOAT, {19});
  ExpectRuns(OP(aclnnSWhere), {condition, x, y, Out(ref::Where(condition, x, y))}, kOneLaunch);
}

TEST_F(SelectTest, LargeViews) {
  const Array x = Random(ACL_FLOAT, {3, 257, 263});
  const Array y = Random(ACL_FLOAT, {3, 257, 263});
  const Array mask = Random(ACL_BOOL, {257, 263});
  ExpectRuns(OP(aclnnSWhere),
             {In(mask, kPermuted), In(x, kReversed), y, Out(ref::Where(mask, x, y), kGapped)},
             kOneLaunch);
  ExpectRuns(OP(aclnnInplaceMaskedFillScalar),
             {InOut(x, ref::MaskedFill(x, mask, -kInf), kPaddedRows), mask, -kInf}, kOneLaunch);
}

TEST_F(SelectTest, WhatIsNotChosenDoesNotLeak) {
  const Array mask = Vector(ACL_BOOL, {1, 0});
  const Array x = Vector(ACL_FLOAT, {-0.0, kNan});
  ExpectRuns(OP(aclnnSWhere),
             {mask, x, Vector(ACL_FLOAT, {kInf, 2}), Out(Vector(ACL_FLOAT, {-0.0, 2}))});
}

TEST_F(SelectTest, TheFillKeepsItsPrecision) {
  const int64_t large = (int64_t{1} << 53) + 1;
  ExpectRuns(OP(aclnnInplaceMaskedFillScalar),
             {Out(Vector(ACL_INT64, {large})), Vector(ACL_BOOL, {1}), large});
}

TEST_F(SelectTest, EmptyAndRankZero) {
  const Array yes(ACL_BOOL, {}, {true});
  const Array seven(ACL_FLOAT, {}, {7});
  const Array empty(ACL_FLOAT, {0, 3});
  ExpectRuns(OP(aclnnSWhere), {yes, seven, Iota(ACL_FLOAT, {}), Out(seven)});
  ExpectRuns(OP(aclnnSWhere), {yes, seven, empty, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnInplaceMaskedFillScalar), {Out(seven), yes, 7});
  ExpectRuns(OP(aclnnInplaceMaskedFillScalar), {empty, yes, 7}, kNoLaunch);
}

TEST_F(SelectTest, BadArgumentsAreRefused) {
  const Operator where = OP(aclnnSWhere);
  const Operator fill = OP(aclnnInplaceMaskedFillScalar);
  const Array x = Iota(ACL_FLOAT, {3});
  const Array mask(ACL_BOOL, {3});
  const Tensor out = Blank(ACL_FLOAT, {3});
  ExpectNullsRefused(where, {mask, x, x, out}, {"condition", "x", "y", "out"});
  ExpectNullsRefused(fill, {x, mask, 1}, {"x", "mask", "value"});
  ExpectRefused(where, {mask, x, Iota(ACL_FLOAT, {2}), out}, {"y", "[2]", "[3]"});
  ExpectRefused(where, {Array(ACL_BOOL, {2, 1}), x, x, out}, {"out", "[3]", "[2, 3]"});
  ExpectRefused(fill, {x, Array(ACL_BOOL, {2, 3}), 1}, {"mask", "[2, 3]", "[3]"});
  ExpectTypeRefused(where, {x, x, x, out}, {"condition", "float32"});
  ExpectTypeRefused(where, {mask, x, x, Blank(ACL_INT32, {3})}, {"out", "int32"});
  ExpectTypeRefused(fill, {x, x, 1}, {"mask", "float32"});
}

}  // namespace
}  // namespace harness
