// Softmax and LogSoftmax.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using SoftmaxTest = DeviceTest;

void ExpectSoftmax(const Tensor& x, int64_t dim, const Cost& cost = kOneLaunch,
                   Layout layout = kDense) {
  ExpectRuns(OP(aclnnSoftmax), {x, dim, Out(ref::Softmax(x.values(), dim), layout)}, cost);
}

void ExpectBoth(const Array& x, int64_t dim, const Cost& cost = kOneLaunch) {
  ExpectSoftmax(In(x), dim, cost);
  ExpectRuns(OP(aclnnLogSoftmax), {x, dim, Out(ref::LogSoftmax(x, dim))}, cost);
}

TEST_F(SoftmaxTest, EveryDtypeIsOneLaunchWithNoWorkspace) {
  for (const aclDataType dtype : ref::kFloatTypes) ExpectBoth(Random(dtype, {19, 131}), -1);
}

TEST_F(SoftmaxTest, EveryLengthAroundAWarpOrABlock) {
  for (const int64_t length : {1, 2, 7, 31, 32, 33, 255, 257, 1023, 1025, 4099, 32003}) {
    ExpectSoftmax(In(Random(ACL_FLOAT, {3, length})), 1);
  }
}

TEST_F(SoftmaxTest, ManyBlocksAndThreads) {
  ExpectSoftmax(In(Random(ACL_FLOAT, {4, 131, 257})), 2);
  ExpectSoftmax(In(Random(ACL_FLOAT, {70001, 2})), 1);
  ExpectSoftmax(In(Random(ACL_FLOAT, {200003})), 0);
}

TEST_F(SoftmaxTest, EveryAxisAndLayout) {
  const Array x = Random(ACL_FLOAT, {5, 1, 9, 35});
  for (const int64_t dim : {0, 1, -2}) ExpectSoftmax(In(x), dim);
  ExpectBoth(Random(ACL_FLOAT, {301, 67}), 0);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i, 3)) ExpectSoftmax(In(x, NthLayout(i)), 3, kOneLaunch, NthLayout(i + 5));
  }
}

TEST_F(SoftmaxTest, InPlace) {
  for (const int64_t length : {67, 20011}) {
    const Tensor x = In(Random(ACL_FLOAT, {5, length}));
    ExpectRuns(OP(aclnnSoftmax), {x, 1, x.Becomes(ref::Softmax(x.values(), 1))}, kOneLaunch);
  }
}

TEST_F(SoftmaxTest, LargeValuesDoNotOverflow) {
  const Array x = Random(ACL_FLOAT, {3, 131});
  ExpectBoth(ref::Adds(x, 10000), 1);
  ExpectBoth(ref::Adds(x, -10000), 1);
  ExpectBoth(ref::Muls(x, 40), 1);
}

TEST_F(SoftmaxTest, InfinitiesAndNaNsAreAsInPyTorch) {
  const Array x(ACL_FLOAT, {4, 3}, {-kInf, 5, 5, -kInf, -kInf, -kInf, 1, kInf, 2, 1, kNan, 2});
  const Array shares =
      ref::Cat({Array(ACL_FLOAT, {1, 3}, {0, 0.5, 0.5}), Array(ACL_FLOAT, {3, 3}, {kNan})}, 0);
  // The poison is a NaN too, so these outputs start as x.
  ExpectRuns(OP(aclnnSoftmax), {x, 1, InOut(x, shares)});
  ExpectRuns(OP(aclnnLogSoftmax), {x, 1, InOut(x, ref::LogSoftmax(x, 1))});
}

TEST_F(SoftmaxTest, TheAccumulatorIsWide) {
  ExpectRuns(OP(aclnnSoftmax),
             {Array(ACL_BF16, {1024}), 0, Out(Array(ACL_BF16, {1024}, {0x1p-10}))});
}

TEST_F(SoftmaxTest, EmptyAndRankZero) {
  const Array x(ACL_FLOAT, {}, {-7});
  ExpectRuns(OP(aclnnSoftmax), {x, -1, Out(Array(ACL_FLOAT, {}, {1}))});
  ExpectRuns(OP(aclnnLogSoftmax), {x, 0, Out(Array(ACL_FLOAT, {}))});
  for (const int64_t dim : {0, 1}) ExpectBoth(Array(ACL_FLOAT, {2, 0}), dim, kNoLaunch);
}

TEST_F(SoftmaxTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  for (const Operator& op : {OP(aclnnSoftmax), OP(aclnnLogSoftmax)}) {
    ExpectNullsRefused(op, {x, 1, out}, {"x", "", "out"});
    ExpectRefused(op, {x, 2, out}, {"dim", "2"});
    ExpectRefused(op, {x, 1, Blank(ACL_FLOAT, {2})}, {"out", "[2]", "[2, 3]"});
    ExpectTypeRefused(op, {Iota(ACL_INT32, {2, 3}), 1, out}, {"x", "int32"});
    ExpectTypeRefused(op, {x, 1, Blank(ACL_INT32, {2, 3})}, {"out", "int32"});
  }
}

}  // namespace
}  // namespace harness
