// ConstantPadNd, ReflectionPad2d and ReplicationPad2d.
#include <limits>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using PadTest = DeviceTest;

void ExpectEveryMode(const Tensor& x, const Dims& padding, Layout layout = kDense) {
  const auto padded = [&](std::string_view mode) {
    return Out(ref::PadLastAxes(x.values(), padding, mode, 9), layout);
  };
  ExpectRuns(OP(aclnnConstantPadNd), {x, padding, 9, padded("constant")}, kOneLaunch);
  ExpectRuns(OP(aclnnReflectionPad2d), {x, padding, padded("reflect")}, kOneLaunch);
  ExpectRuns(OP(aclnnReplicationPad2d), {x, padding, padded("edge")}, kOneLaunch);
}

TEST_F(PadTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i + 1, 5)) continue;
    ExpectEveryMode(In(RandomBits(ref::kAllTypes[i], {2, 5, 37})), {3, 2, 1, 4});
  }
}

TEST_F(PadTest, EveryLayout) {
  const Array x = RandomBits(ACL_FLOAT, {2, 1, 5, 19});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i, 3)) ExpectEveryMode(In(x, NthLayout(i)), {2, 1, 3, 2}, NthLayout(i + 5));
  }
}

TEST_F(PadTest, OneSidedZeroWidestAndNegativeAmounts) {
  const Tensor x = In(RandomBits(ACL_FLOAT, {2, 4, 6}));
  for (const Dims& padding :
       {Dims{0, 0, 0, 0}, Dims{0, 2, 0, 0}, Dims{0, 0, 1, 0}, Dims{5, 5, 3, 3}, Dims{-1, 2, 1, -2},
        Dims{-2, -1, -1, -1}, Dims{4, -3, -2, 3}}) {
    ExpectEveryMode(x, padding);
  }
}

TEST_F(PadTest, ManyBlocksAndThreads) {
  ExpectEveryMode(In(RandomBits(ACL_FLOAT, {3, 211, 223})), {70, 3, 2, 5});
}

TEST_F(PadTest, MorePlanesThanAGridsYOrZCanCount) {
  for (const Dims& planes : {Dims{70001, 1}, Dims{1, 70001}}) {
    const Array firsts = ref::Muls(Iota(ACL_FLOAT, {planes[0], planes[1], 1, 1}), 4);
    const Array result = ref::Add(firsts, Array(ACL_FLOAT, {3, 3}, {1, 0, 1, 3, 2, 3, 1, 0, 1}));
    ExpectRuns(OP(aclnnReflectionPad2d),
               {Iota(ACL_FLOAT, {planes[0], planes[1], 2, 2}), Dims{1, 0, 0, 1}, Out(result)});
  }
}

TEST_F(PadTest, AReflectionMustBeNarrowerThanItsInput) {
  const Array x = Iota(ACL_FLOAT, {1, 2, 3});
  const Array result(ACL_FLOAT, {1, 3, 7},
                     {5, 4, 3, 4, 5, 4, 3, 2, 1, 0, 1, 2, 1, 0, 5, 4, 3, 4, 5, 4, 3});
  const Operator reflect = OP(aclnnReflectionPad2d);
  ExpectRuns(reflect, {x, Dims{2, 2, 1, 0}, Out(result)});
  ExpectRefused(reflect, {x, Dims{3, 0, 0, 0}, Blank(ACL_FLOAT, {1, 2, 6})}, {"padding", "3"});
  ExpectRefused(reflect, {x, Dims{0, 0, 0, 2}, Blank(ACL_FLOAT, {1, 4, 3})}, {"padding", "2"});
}

TEST_F(PadTest, ReplicationMayBeWiderThanItsInput) {
  ExpectRuns(OP(aclnnReplicationPad2d), {Array(ACL_FLOAT, {1, 1, 2}, {1, 2}), Dims{3, 2, 4, 0},
                                         Out(Array(ACL_FLOAT, {1, 5, 7}, {1, 1, 1, 1, 2, 2, 2}))});
}

TEST_F(PadTest, ConstantPaddingStartsAtTheLastAxis) {
  const Operator pad = OP(aclnnConstantPadNd);
  const Array x(ACL_FLOAT, {1, 2}, {1, 2});
  ExpectRuns(pad, {x, Dims{1, 0}, -kInf, Out(Array(ACL_FLOAT, {1, 3}, {-kInf, 1, 2}))}, kOneLaunch);
  ExpectRuns(pad, {x, Dims{0, 1, 1, 0}, 9, Out(Array(ACL_FLOAT, {2, 3}, {9, 9, 9, 1, 2, 9}))},
             kOneLaunch);
  ExpectRuns(pad, {x, Dims{}, 9, Out(x)}, kOneLaunch);
  const Array deep = RandomBits(ACL_FLOAT, {2, 1, 2, 1, 2, 2, 1, 2});
  const Dims padding = {1, 0, 0, 1, 1, 1, 0, 1, 1, 0, 1, 0, 0, 1, 1, 1};
  ExpectRuns(pad, {deep, padding, 9, Out(ref::PadLastAxes(deep, padding, "constant", 9))},
             kOneLaunch);
}

TEST_F(PadTest, TheConstantKeepsItsPrecision) {
  const int64_t large = (int64_t{1} << 53) + 1;
  ExpectRuns(OP(aclnnConstantPadNd),
             {Vector(ACL_INT64, {1}), Dims{1, 0}, large, Out(Vector(ACL_INT64, {large, 1}))});
  ExpectRuns(OP(aclnnConstantPadNd),
             {Vector(ACL_DOUBLE, {1}), Dims{1, 0}, 0.1, Out(Vector(ACL_DOUBLE, {0.1, 1}))});
}

TEST_F(PadTest, EmptyAndRankZero) {
  const Operator pad = OP(aclnnConstantPadNd);
  ExpectRuns(pad, {Array(ACL_FLOAT, {2, 0}), Dims{1, 2}, 9, Out(Array(ACL_FLOAT, {2, 3}, {9}))});
  ExpectRuns(pad, {Iota(ACL_FLOAT, {2, 3}), Dims{-3, 2}, 9, Out(Array(ACL_FLOAT, {2, 2}, {9}))});
  ExpectRuns(pad, {Iota(ACL_FLOAT, {2, 3}), Dims{-1, -2}, 9, Out(Array(ACL_FLOAT, {2, 0}))},
             kNoLaunch);
  ExpectRuns(pad, {Iota(ACL_FLOAT, {}, 7), Dims{}, 9, Out(Iota(ACL_FLOAT, {}, 7))});
  for (const Operator& op : {OP(aclnnReflectionPad2d), OP(aclnnReplicationPad2d)}) {
    ExpectRuns(
        op, {Array(ACL_FLOAT, {0, 1, 2, 2}), Dims{1, 1, 1, 1}, Out(Array(ACL_FLOAT, {0, 1, 4, 4}))},
        kNoLaunch);
  }
}

TEST_F(PadTest, BadConstantPaddingIsRefused) {
  const Operator pad = OP(aclnnConstantPadNd);
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 5});
  ExpectNullsRefused(pad, {x, Dims{1, 1}, 0, out}, {"x", "padding", "value", "out"});
  ExpectRefused(pad, {x, Dims{1, 1, 0}, 0, out}, {"padding", "[1, 1, 0]"});
  ExpectRefused(pad, {x, Dims{1, 1, 0, 0, 0, 0}, 0, out}, {"padding", "[1, 1, 0, 0, 0, 0]"});
  ExpectRefused(pad, {x, Dims{-4, 6}, 0, out}, {"padding", "-4"});
  ExpectRefused(pad, {x, Dims{-2, -2}, 0, out}, {"padding", "-2"});
  ExpectRefused(pad, {x, Dims{std::numeric_limits<int64_t>::max(), 1}, 0, out},
                {"padding", "9223372036854775807"});
  ExpectRefused(pad, {x, Dims{1, 2}, 0, out}, {"out", "[2, 5]", "[2, 6]"});
}

TEST_F(PadTest, BadImagePaddingIsRefused) {
  const Array x = Iota(ACL_FLOAT, {1, 2, 3});
  const Tensor out = Blank(ACL_FLOAT, {1, 4, 5});
  for (const Operator& op : {OP(aclnnReflectionPad2d), OP(aclnnReplicationPad2d)}) {
    ExpectNullsRefused(op, {x, Dims{1, 1, 1, 1}, out}, {"x", "padding", "out"});
    ExpectRefused(op, {x, Dims{1, 1}, out}, {"padding", "[1, 1]"});
    ExpectRefused(op, {Iota(ACL_FLOAT, {3}), Dims{1, 1, 1, 1}, out}, {"x", "[3]"});
    ExpectRefused(op, {Array(ACL_FLOAT, {1, 2, 0}), Dims{2, 3, 1, 1}, out}, {"padding", "0"});
    ExpectRefused(op, {x, Dims{1, 1, 1, 0}, out}, {"out", "[1, 4, 5]", "[1, 3, 5]"});
  }
}

}  // namespace
}  // namespace harness
