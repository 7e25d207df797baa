// Flip, Roll, Repeat, RepeatInterleaveIntWithDim and ReflectionPad1d.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ReorderTest = DeviceTest;

// `x` has rank 3, and a last axis longer than 4.
void ExpectEach(const Tensor& x, Layout layout = kDense) {
  const Array values = x.values();
  const int64_t doubled = 2 * values.shape()[2];
  ExpectRuns(OP(aclnnFlip), {x, Dims{0, -1}, Out(ref::Flip(values, {0, 2}), layout)}, kOneLaunch);
  ExpectRuns(OP(aclnnRoll),
             {x, Dims{1, -3}, Dims{0, 2}, Out(ref::Roll(values, {1, -3}, {0, 2}), layout)},
             kNoWorkspace);
  ExpectRuns(OP(aclnnRepeat), {x, Dims{2, 1, 3}, Out(ref::Repeat(values, {2, 1, 3}), layout)},
             kOneLaunch);
  ExpectRuns(OP(aclnnRepeatInterleaveIntWithDim),
             {x, 2, -1, doubled, Out(ref::RepeatInterleave(values, 2, 2), layout)}, kOneLaunch);
  ExpectRuns(OP(aclnnReflectionPad1d),
             {x, Dims{4, 1}, Out(ref::PadLastAxes(values, {4, 1}, "reflect"), layout)}, kOneLaunch);
}

TEST_F(ReorderTest, EachByExample) {
  const Array x = Vector(ACL_FLOAT, {1, 2, 3});
  ExpectRuns(OP(aclnnFlip), {x, Dims{0}, Out(Vector(ACL_FLOAT, {3, 2, 1}))});
  ExpectRuns(OP(aclnnRoll), {x, Dims{1}, Dims{0}, Out(Vector(ACL_FLOAT, {3, 1, 2}))});
  ExpectRuns(OP(aclnnRepeat), {x, Dims{2, 2}, Out(Array(ACL_FLOAT, {2, 6}, {1, 2, 3}))});
  ExpectRuns(OP(aclnnRepeatInterleaveIntWithDim),
             {x, 2, 0, 6, Out(Vector(ACL_FLOAT, {1, 1, 2, 2, 3, 3}))});
  ExpectRuns(OP(aclnnReflectionPad1d),
             {x.Reshaped({1, 3}), Dims{2, 1}, Out(Vector(ACL_FLOAT, {3, 2, 1, 2, 3, 2}))});
}

TEST_F(ReorderTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (IsSampled(i, 14)) ExpectEach(In(RandomBits(ref::kAllTypes[i], {3, 5, 37})));
  }
}

TEST_F(ReorderTest, EveryLayout) {
  const Array x = RandomBits(ACL_FLOAT, {5, 1, 19});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i + 1, 4)) ExpectEach(In(x, NthLayout(i)), NthLayout(i + 2));
  }
}

TEST_F(ReorderTest, ManyBlocksAndThreads) { ExpectEach(In(RandomBits(ACL_FLOAT, {7, 67, 211}))); }

TEST_F(ReorderTest, RollTakesAnyShiftRepeatedAxesOrNoAxes) {
  const Array x = RandomBits(ACL_FLOAT, {5, 7});
  const std::vector<std::pair<Dims, Dims>> rolls = {
      {{0}, {1}},         {{7}, {1}},       {{-16}, {-1}}, {{INT64_MAX}, {0}},
      {{INT64_MIN}, {1}}, {{2, 3}, {1, 1}}, {{9}, {}}};
  for (const auto& [shifts, dims] : rolls) {
    ExpectRuns(OP(aclnnRoll), {x, shifts, dims, Out(ref::Roll(x, shifts, dims))});
  }
  ExpectRuns(OP(aclnnRoll),
             {In(x, kPermuted), Dims{9}, Dims{}, Out(ref::Roll(x, {9}, {}), kGapped)});
}

// Split into tiles and positions, these would have more than eight axes.
TEST_F(ReorderTest, RepeatsAtRankEight) {
  const Array x = RandomBits(ACL_FLOAT, Dims(8, 2));
  const Dims repeats = {2, 1, 2, 2, 1, 2, 2, 2};
  ExpectRuns(OP(aclnnRepeat), {x, repeats, Out(ref::Repeat(x, repeats))});
  ExpectRuns(OP(aclnnRepeatInterleaveIntWithDim),
             {x, 3, 4, 6, Out(ref::RepeatInterleave(x, 3, 4))});
}

TEST_F(ReorderTest, InPlace) {
  const Tensor x = In(RandomBits(ACL_FLOAT, {3, 5003}));
  ExpectRuns(OP(aclnnFlip), {x, Dims{1}, x.Becomes(ref::Flip(x.values(), {1}))});
  ExpectRuns(OP(aclnnRoll), {x, Dims{5}, Dims{1}, x.Becomes(ref::Roll(x.values(), {5}, {1}))});
}

TEST_F(ReorderTest, EmptyAndRankZero) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array empty(ACL_FLOAT, {2, 0});
  ExpectRuns(OP(aclnnFlip), {empty, Dims{1}, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnRoll), {empty, Dims{1}, Dims{1}, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnRepeat), {x, Dims{1, 0}, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnRepeatInterleaveIntWithDim), {x, 0, 1, 0, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnFlip), {x, Dims{}, Out(x)});
  const Array seven(ACL_FLOAT, {}, {7});
  ExpectRuns(OP(aclnnFlip), {seven, Dims{0}, Out(seven)});
  ExpectRuns(OP(aclnnRoll), {seven, Dims{3}, Dims{}, Out(seven)});
  ExpectRuns(OP(aclnnRepeat), {seven, Dims{3}, Out(Array(ACL_FLOAT, {3}, {7}))});
}

TEST_F(ReorderTest, BadFlipsAndRollsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  ExpectNullsRefused(OP(aclnnFlip), {x, Dims{0}, out}, {"x", "dims", "out"});
  ExpectRefused(OP(aclnnFlip), {x, Dims{2}, out}, {"dims", "2"});
  ExpectRefused(OP(aclnnFlip), {x, Dims{1, -1}, out}, {"dims", "1"});
  ExpectRefused(OP(aclnnFlip), {x, Dims{1}, Blank(ACL_FLOAT, {3, 2})}, {"out", "[3, 2]", "[2, 3]"});
  ExpectNullsRefused(OP(aclnnRoll), {x, Dims{1}, Dims{0}, out}, {"x", "shifts", "dims", "out"});
  ExpectRefused(OP(aclnnRoll), {x, Dims{1}, Dims{-3}, out}, {"dims", "-3"});
  ExpectRefused(OP(aclnnRoll), {x, Dims{1, 2}, Dims{0}, out}, {"shifts", "dims"});
  ExpectRefused(OP(aclnnRoll), {x, Dims{}, Dims{}, out}, {"shifts"});
}

TEST_F(ReorderTest, BadRepeatsAndPadsAreRefused) {
  const Operator repeat = OP(aclnnRepeat);
  const Operator interleave = OP(aclnnRepeatInterleaveIntWithDim);
  const Operator pad = OP(aclnnReflectionPad1d);
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 6});
  ExpectNullsRefused(repeat, {x, Dims{1, 2}, out}, {"x", "repeats", "out"});
  ExpectRefused(repeat, {x, Dims{2}, out}, {"repeats", "[2]"});
  ExpectRefused(repeat, {x, Dims{1, -2}, out}, {"repeats", "-2"});
  ExpectRefused(repeat, {x, Dims{1, INT64_MAX}, out}, {"repeats", "9223372036854775807"});
  ExpectRefused(repeat, {x, Dims{2, 1}, out}, {"out", "[2, 6]", "[4, 3]"});
  ExpectNullsRefused(interleave, {x, 2, 1, 6, out}, {"x", "", "", "", "out"});
  ExpectRefused(interleave, {x, -2, 1, 6, out}, {"repeats", "-2"});
  ExpectRefused(interleave, {x, INT64_MAX, 1, 6, out}, {"repeats", "9223372036854775807"});
  ExpectRefused(interleave, {x, 2, 2, 6, out}, {"dim", "2"});
  ExpectRefused(interleave, {x, 2, 1, 5, out}, {"outputSize", "5", "6"});
  ExpectNullsRefused(pad, {x, Dims{2, 1}, out}, {"x", "padding", "out"});
  ExpectRefused(pad, {x, Dims{3, 0}, out}, {"padding", "3"});
  ExpectRefused(pad, {x, Dims{2, 1, 0, 0}, out}, {"padding", "[2, 1, 0, 0]"});
}

}  // namespace
}  // namespace harness
