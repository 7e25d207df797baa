// Cumsum.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ScanTest = DeviceTest;

void ExpectCumsum(const Tensor& x, int64_t dim, Layout layout = kDense) {
  const Array sums = ref::Cumsum(x.values(), dim);
  ExpectRuns(OP(aclnnCumsum), {x, dim, sums.dtype(), Out(sums, layout)});
}

TEST_F(ScanTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const Tensor x = In(Random(ref::kAllTypes[i], {19, 131}));
    if (IsSampled(i, 2)) ExpectCumsum(x, 1);
    if (IsSampled(i + 1, 5)) ExpectCumsum(x, 0);
  }
}

TEST_F(ScanTest, EveryAxisAndLayout) {
  const Array x = Random(ACL_FLOAT, {5, 1, 9, 35});
  for (const int64_t dim : {0, 1, -2, 3}) ExpectCumsum(In(x), dim);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i, 3)) ExpectCumsum(In(x, NthLayout(i)), 3, NthLayout(i + 5));
  }
}

// Whole numbers sum exactly, so a carry that is lost between blocks shows.
TEST_F(ScanTest, EveryLengthAroundAWarpOrABlock) {
  for (const int64_t length : {1, 2, 31, 32, 33, 255, 257, 1023, 1025, 4097, 70001}) {
    ExpectCumsum(In(RandomWhole(ACL_FLOAT, {2, length}, 1, 9)), 1);
    ExpectCumsum(In(RandomWhole(ACL_FLOAT, {length, 2}, 1, 9)), 0);
  }
  ExpectCumsum(In(RandomWhole(ACL_FLOAT, {70001, 3}, 1, 9)), 1);
  ExpectCumsum(In(Random(ACL_FLOAT, {300007})), 0);
}

TEST_F(ScanTest, ManyLongColumns) {
  ExpectCumsum(In(RandomWhole(ACL_FLOAT, {2051, 53}, 1, 9)), 0);
  ExpectCumsum(In(RandomWhole(ACL_DOUBLE, {5, 1031}, 1, 9)), 0);
}

TEST_F(ScanTest, ManyLongColumnsInEachBatch) {
  ExpectCumsum(In(RandomWhole(ACL_FLOAT, {2, 601, 37}, 1, 9)), 1);
}

TEST_F(ScanTest, TheCastComesFirstAndTheAccumulatorIsWide) {
  const Operator cumsum = OP(aclnnCumsum);
  ExpectRuns(cumsum, {Vector(ACL_FLOAT, {2049, -2048}), 0, ACL_FLOAT16,
                      Out(Vector(ACL_FLOAT16, {2048, 0}))});
  ExpectRuns(cumsum, {Array(ACL_INT32, {2}, {2147483647}), 0, ACL_INT64,
                      Out(Vector(ACL_INT64, {2147483647, 4294967294}))});
  ExpectRuns(cumsum, {Array(ACL_BF16, {1000}, {1}), 0, ACL_BF16, Out(Iota(ACL_BF16, {1000}, 1))});
}

// float64 holds these sums exactly, so each result is rounded once.
TEST_F(ScanTest, Float32DoesNotDrift) {
  const int64_t longest = IsSampled(1, 2) ? 1 << 21 : 70001;
  for (const Dims& shape : {Dims{1000, 1}, {1000, 300}, {longest, 1}, {60, 1}}) {
    for (const aclDataType dtype : {ACL_FLOAT, ACL_COMPLEX64}) {
      if (dtype == ACL_COMPLEX64 && ref::Count(shape) != 1000) continue;
      Array sums(dtype, shape);
      for (int64_t i = 0; i < sums.size(); ++i) {
        const int64_t terms = i / shape[1] + 1;
        sums.Set(i, static_cast<double>(terms) * 0.1F);
      }
      ExpectRuns(OP(aclnnCumsum), {Array(dtype, shape, {0.1F}), 0, dtype, Out(sums)});
    }
  }
}

TEST_F(ScanTest, AnInfinityAffectsOnlyWhatFollowsIt) {
  ExpectRuns(OP(aclnnCumsum), {Vector(ACL_FLOAT, {1, 2, kInf, 3, -kInf, 4}), 0, ACL_FLOAT,
                               Out(Vector(ACL_FLOAT, {1, 3, kInf, kInf, kNan, kNan}))});
}

TEST_F(ScanTest, InPlace) {
  const Tensor x = In(RandomWhole(ACL_FLOAT, {3, 9001}, 1, 9));
  ExpectRuns(OP(aclnnCumsum), {x, 1, ACL_FLOAT, x.Becomes(ref::Cumsum(x.values(), 1))});
}

TEST_F(ScanTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {2, 0});
  ExpectRuns(OP(aclnnCumsum), {empty, 1, ACL_FLOAT, Out(empty)}, kNoLaunch);
  ExpectCumsum(In(Array(ACL_FLOAT, {}, {7})), -1);
}

TEST_F(ScanTest, BadArgumentsAreRefused) {
  const Operator cumsum = OP(aclnnCumsum);
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  ExpectNullsRefused(cumsum, {x, 1, ACL_FLOAT, out}, {"x", "", "", "out"});
  ExpectRefused(cumsum, {x, 2, ACL_FLOAT, out}, {"dim", "2"});
  ExpectRefused(cumsum, {x, 1, ACL_FLOAT, Blank(ACL_FLOAT, {2})}, {"out", "[2]", "[2, 3]"});
  ExpectTypeRefused(cumsum, {x, 1, ACL_DOUBLE, out}, {"out", "float32", "float64"});
  ExpectTypeRefused(cumsum, {x, 1, ACL_STRING, out}, {"dtype", "string"});
}

}  // namespace
}  // namespace harness
