// Operators written on the tensor handle, as an outside author would, and their forms.
#include <gmock/gmock.h>

#include "level0/dot.h"
#include "level0/formulas.h"
#include "tests/harness/harness.h"

OPZ_STATELESS_OPERATOR((aclnnGap, InPlace(aclnnInplaceGap), Scalar(aclnnGaps, "gaps.h"),
                        InPlaceScalar(aclnnInplaceGaps), Foreach(aclnnForeachGap),
                        ForeachScalar(aclnnForeachGaps), ForeachScalarList(aclnnForeachGapList)),
                       "gap.h", "|x - y| */ 2", (Input, x, op::kRealTypes),
                       (Input, y, op::kRealTypes), (Output, out)) {
  Set(out, Abs(x - y));
}

// Its shape is known only through its intermediates.
OPZ_OPERATOR(aclnnRowSpread, "gap.h", "", (Input, x, op::kFloatTypes, op::Rank(2, 3)), (Int, dim),
             (Output, out, op::kSameType)) {
  const op::Tensor evens = Slice(x, -1, 0, x.length(-1) / 2, 2);
  Set(out, Amax(evens, dim, false) - Amin(evens, dim, false));
}

OPZ_OPERATOR(aclnnExpectation, "gap.h", "", (Input, logits), (Input, values), (Output, out)) {
  Set(out, op::Lower(l0op::Dot, op::ResultOf(aclnnSoftmaxGetWorkspaceSize, logits, 0), values));
}

OPZ_OPERATOR(aclnnPowers, "gap.h", "", (Input, x), (OutputList, outs, op::kSameType)) {
  op::Tensor power = Clone(x);
  for (size_t i = 0; i < outs.size(); ++i, power = power * x) Set(outs[i], power);
}

OPZ_OPERATOR((aclnnStep, InPlace(aclnnInplaceStep)), "gap.h", "", (Input, x), (InOut, speed),
             (Input, push), (Output, out), (OptionalOutput, totalOut)) {
  const op::Tensor total = Sum(x, 0);
  Set(speed, speed + push);
  Set(out, x - speed);
  Set(totalOut, total);
}

OPZ_OPERATOR((aclnnFrom, Foreach(aclnnForeachFrom)), "gap.h", "", (Double, start), (Input, x),
             (Output, out)) {
  Set(out, start - x);
}

namespace harness {
namespace {

using HandleTest = DeviceTest;

Array Floats(std::initializer_list<Value> values) { return Vector(ACL_FLOAT, values); }

TEST_F(HandleTest, OneDefinitionGivesEveryForm) {
  const Array x = Floats({1, 5, 9});
  const Array y = Floats({4, 4, 4});
  const Array gap = Floats({3, 1, 5});
  const Array other = Floats({-2, 7});
  ExpectRuns(OP(aclnnGap), {x, y, Out(gap)}, kOneLaunch);
  ExpectRuns(OP(aclnnGaps), {x, 4, Out(gap)}, kOneLaunch);
  ExpectRuns(OP(aclnnInplaceGap), {InOut(x, gap), y}, kOneLaunch);
  ExpectRuns(OP(aclnnInplaceGaps), {InOut(x, gap), 4}, kOneLaunch);
  const TensorList gaps = {Out(gap), Out(Floats({6, 3}))};
  ExpectRuns(OP(aclnnForeachGap),
             {TensorList{In(x), In(other)}, TensorList{In(y), In(Floats({4}))}, gaps});
  ExpectRuns(OP(aclnnForeachGaps), {TensorList{In(x), In(other)}, 4, gaps});
  ExpectRuns(OP(aclnnForeachGap), {TensorList{}, TensorList{}, TensorList{}}, kNoLaunch);
  ExpectRuns(OP(aclnnForeachZeroInplace), {TensorList{InOut(other, Floats({0, 0}))}});
}

TEST_F(HandleTest, AFormKeepsTheOtherParametersInTheirPlaces) {
  ExpectRuns(OP(aclnnInplaceStep),
             {InOut(Floats({10}), Floats({7})), InOut(Floats({1}), Floats({3})), Floats({2}),
              Out(Floats({10}))});
  ExpectRuns(OP(aclnnForeachFrom),
             {5.0, TensorList{In(Floats({1, 2}))}, TensorList{Out(Floats({4, 3}))}});
}

TEST_F(HandleTest, AScalarFormPromotesAsANumberDoes) {
  const Array bytes = Vector(ACL_INT8, {1, 5});
  ExpectRuns(OP(aclnnGaps), {bytes, 3, Out(Vector(ACL_INT8, {2, 2}))});
  ExpectTypeRefused(OP(aclnnInplaceGaps), {bytes, 0.5}, {"x", "int8", "float32"});
}

TEST_F(HandleTest, AFormNamesWhatItRefuses) {
  const Tensor three = In(Floats({1, 2, 3}));
  const Tensor out = Blank(ACL_FLOAT, {3});
  ExpectRefused(OP(aclnnInplaceGap), {three, Array(ACL_FLOAT, {1, 3})}, {"y", "[3]", "[1, 3]"});
  ExpectRefused(OP(aclnnForeachGap), {TensorList{three, three}, TensorList{three}, TensorList{out}},
                {"y", "1", "x", "2"});
  ExpectRefused(OP(aclnnForeachGaps),
                {TensorList{three, three}, 1, TensorList{out, Blank(ACL_FLOAT, {2})}},
                {"member 1", "out", "[2]"});
  ExpectRefused(OP(aclnnForeachGaps), {TensorList{three}, 1, TensorList{out.View({3}, {0})}},
                {"out[0]", "stride 0"});
}

TEST_F(HandleTest, ADescriptorMayRepeatInALongList) {
  const Tensor x = In(Floats({1, 5}));
  TensorList outs;
  for (int i = 0; i < 40; ++i) outs.push_back(Out(Floats({3, 1})));
  ExpectRuns(OP(aclnnForeachGaps), {TensorList(outs.size(), x), 4, outs});
}

TEST_F(HandleTest, EveryFlavorChecksTheResultThatTheFormulaGives) {
  const Array x = Iota(ACL_FLOAT, {2, 6});
  ExpectRuns(OP(aclnnRowSpread), {x, 1, Out(Floats({4, 4}))});
  ExpectRefused(OP(aclnnRowSpread), {x, 0, Blank(ACL_FLOAT, {6})}, {"out", "[6]", "[3]"});
  ExpectRefused(OP(aclnnRowSpread), {x, 2, Blank(ACL_FLOAT, {2})}, {"dim", "2"});
  ExpectRefused(OP(aclnnRowSpread), {Floats({1}), 0, Blank(ACL_FLOAT, {})}, {"x", "rank"});
  ExpectTypeRefused(OP(aclnnRowSpread), {x, 1, Blank(ACL_DOUBLE, {2})}, {"out", "float64"});
}

TEST_F(HandleTest, AnotherOperatorAndALevel0OpKeepTheirChecks) {
  const Array logits = Floats({-1000, 5, 5});
  const Tensor out = Blank(ACL_FLOAT, {});
  ExpectRuns(OP(aclnnExpectation), {logits, Floats({7, 2, 4}), Out(Array(ACL_FLOAT, {}, {3}))});
  ExpectRefused(OP(aclnnExpectation), {logits, Floats({7, 2}), out}, {"Dot", "[2]"});
  ExpectTypeRefused(OP(aclnnExpectation), {Vector(ACL_INT32, {1}), Floats({7}), out},
                    {"aclnnSoftmax", "int32"});
}

TEST_F(HandleTest, ABodySetsTheMembersOfAList) {
  ExpectRuns(OP(aclnnPowers),
             {Floats({2, 3}), TensorList{Out(Floats({2, 3})), Out(Floats({4, 9}))}}, kOneLaunch);
}

TEST(HeaderText, DeclaresTheFormsThatNameIt) {
  const std::string header = op::HeaderText("gap.h");
  EXPECT_THAT(header, testing::HasSubstr("aclnnInplaceGapsGetWorkspaceSize(\n"
                                         "    aclTensor* x, const aclScalar* y, \n"));
  EXPECT_THAT(header, testing::HasSubstr("const aclTensorList* x, const aclScalarList* y, const "
                                         "aclTensorList* out,"));
  EXPECT_THAT(header, testing::HasSubstr("/* |x - y| * / 2, into x */"));
  EXPECT_THAT(header, testing::Not(testing::HasSubstr("aclnnGaps(")));
  EXPECT_THROW(op::HeaderText("nobody.h"), op::Error);
}

}  // namespace
}  // namespace harness
