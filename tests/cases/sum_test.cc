// ReduceSum and Mean.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using SumTest = DeviceTest;

void ExpectSum(const Tensor& x, const Dims& dims, bool keep_dims = false, Layout layout = kDense) {
  const Array sum = ref::Sum(x.values(), dims, keep_dims);
  ExpectRuns(OP(aclnnReduceSum), {x, dims, keep_dims, sum.dtype(), Out(sum, layout)});
}

void ExpectMean(const Tensor& x, const Dims& dims, bool keep_dims = false, Layout layout = kDense) {
  const Array mean = ref::Mean(x.values(), dims, keep_dims);
  ExpectRuns(OP(aclnnMean), {x, dims, keep_dims, mean.dtype(), Out(mean, layout)});
}

TEST_F(SumTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const aclDataType dtype = ref::kAllTypes[i];
    const Tensor x = In(Random(dtype, {37, 131}));
    ExpectSum(x, {1});
    if (IsSampled(i, 3)) ExpectSum(x, {0});
    if (ref::KindOf(dtype) >= ref::Kind::kFloat) ExpectMean(x, {static_cast<int64_t>(i % 2)});
  }
  ExpectSum(In(Array(ACL_BOOL, {3, 2}, {0, 0, 0, 1, 1, 1})), {1});
}

TEST_F(SumTest, EverySetOfAxes) {
  const Tensor x = In(Random(ACL_FLOAT, {3, 7, 5, 19}));
  for (unsigned set = 0; set < 16; ++set) {
    Dims dims;
    for (int axis = 3; axis >= 0; --axis) {
      if ((set >> axis & 1U) != 0) dims.push_back(axis % 2 == 0 ? axis : axis - 4);
    }
    ExpectSum(x, dims, set % 2 == 0);
    if (IsSampled(set, 5)) ExpectMean(x, dims, set % 2 != 0);
  }
  ExpectSum(In(Random(ACL_FLOAT, {2, 3, 2, 3, 2, 3, 2, 3})), {0, 2, 4, 6});
}

TEST_F(SumTest, EveryLayout) {
  const Array x = Random(ACL_FLOAT, {5, 1, 9, 35});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    ExpectSum(In(x, NthLayout(i)), {3}, true, NthLayout(i + 2));
    if (IsSampled(i, 2)) ExpectSum(In(x, NthLayout(i)), {0, 1}, false, NthLayout(i + 3));
  }
  const Tensor repeated = In(x).Expanded({5, 4, 9, 35});
  ExpectSum(repeated, {1});
  ExpectSum(repeated, {3});
}

// Whole numbers sum exactly, so one element dropped or taken twice shows at any length.
TEST_F(SumTest, EveryLengthAroundAWarpOrABlock) {
  for (const int64_t length :
       {1, 2, 3, 15, 16, 17, 31, 32, 33, 127, 129, 255, 257, 1023, 1025, 4099, 20011}) {
    ExpectSum(In(RandomWhole(ACL_FLOAT, {3, length}, 1, 9)), {1});
    ExpectSum(In(RandomWhole(ACL_FLOAT, {length, 3}, 1, 9)), {0});
  }
}

TEST_F(SumTest, ManyBlocksAndThreads) {
  for (const Dims& shape : {Dims{523, 509}, Dims{70001, 3}, Dims{3, 70001}}) {
    const Tensor x = In(RandomWhole(ACL_FLOAT, shape, 1, 9));
    ExpectSum(x, {0});
    ExpectSum(x, {1});
  }
  ExpectMean(In(Random(ACL_FLOAT, {300007})), {0});
  ExpectMean(In(Random(ACL_FLOAT, {9, 3, 97, 89})), {0, 2, 3});
}

// Added one by one in float32, these would be off by a part in a hundred.
TEST_F(SumTest, ALongSumDoesNotDrift) {
  const Tensor tenths = In(Array(ACL_FLOAT, {1 << 20}, {0.1}));
  ExpectSum(tenths, {0});
  ExpectSum(tenths.View({1 << 18, 4}, {4, 1}), {0});
}

TEST_F(SumTest, InfinitiesAndNaNsPropagate) {
  const Array x(ACL_FLOAT, {4, 3}, {1, kInf, 2, kInf, 1, -kInf, 1, 2, kNan, -kInf, -kInf, 0});
  const Tensor out = Out(Vector(ACL_FLOAT, {kInf, kNan, kNan, -kInf}));
  ExpectRuns(OP(aclnnReduceSum), {x, Dims{1}, false, ACL_FLOAT, out});
  ExpectRuns(OP(aclnnMean), {x, Dims{1}, false, ACL_FLOAT, out});
}

TEST_F(SumTest, ThePlanCacheTellsStridesAxesAndDtypesApart) {
  const Tensor buffer = In(Iota(ACL_FLOAT, {9}));
  const auto expect_sum = [&](const Dims& strides, int64_t dim, std::initializer_list<Value> sums) {
    ExpectRuns(OP(aclnnReduceSum), {buffer.View({3, 3}, strides), Dims{dim}, false, ACL_FLOAT,
                                    Out(Vector(ACL_FLOAT, sums))});
  };
  expect_sum({3, 1}, 1, {3, 12, 21});
  expect_sum({1, 3}, 1, {9, 12, 15});
  expect_sum({0, 1}, 1, {3, 3, 3});
  expect_sum({3, 1}, 0, {9, 12, 15});
  const Tensor bytes = In(Vector(ACL_UINT8, {200, 100}));
  for (const auto& [dtype, sum] : {std::pair(ACL_UINT8, 300), {ACL_INT8, 44}}) {
    ExpectRuns(OP(aclnnReduceSum), {bytes.WithDataType(dtype), Dims{0}, false, ACL_INT64,
                                    Out(Array(ACL_INT64, {}, {sum}))});
  }
}

TEST_F(SumTest, TheCastComesFirst) {
  const Array x = Vector(ACL_FLOAT, {2049, -2048});
  const Tensor zero = Out(Array(ACL_FLOAT16, {}));
  ExpectRuns(OP(aclnnReduceSum), {x, Dims{0}, false, ACL_FLOAT16, zero});
  ExpectRuns(OP(aclnnMean), {x, Dims{0}, false, ACL_FLOAT16, zero});
  ExpectRuns(OP(aclnnReduceSum), {Vector(ACL_FLOAT, {0.75, 1.75}), Dims{0}, false, ACL_INT32,
                                  Out(Array(ACL_INT32, {}, {1}))});
  ExpectRuns(OP(aclnnMean), {Vector(ACL_INT32, {1, 2}), Dims{0}, false, ACL_FLOAT,
                             Out(Array(ACL_FLOAT, {}, {1.5}))});
}

TEST_F(SumTest, TheAccumulatorIsWide) {
  ExpectRuns(OP(aclnnReduceSum), {Array(ACL_BF16, {1000, 3}, {1}), Dims{0}, false, ACL_BF16,
                                  Out(Array(ACL_BF16, {3}, {1000}))});
  ExpectRuns(OP(aclnnReduceSum), {Array(ACL_INT32, {3}, {2147483647}), Dims{0}, false, ACL_INT64,
                                  Out(Array(ACL_INT64, {}, {6442450941}))});
  // The sum is beyond float16, but the mean is not.
  ExpectRuns(OP(aclnnMean), {Array(ACL_FLOAT16, {64}, {60000}), Dims{0}, false, ACL_FLOAT16,
                             Out(Array(ACL_FLOAT16, {}, {60000}))});
}

TEST_F(SumTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {2, 0, 3});
  ExpectRuns(OP(aclnnReduceSum), {empty, Dims{1}, false, ACL_FLOAT, Out(Array(ACL_FLOAT, {2, 3}))});
  // The poison is a NaN too, so this output starts as zeros.
  ExpectRuns(OP(aclnnMean), {empty, Dims{1}, false, ACL_FLOAT,
                             InOut(Array(ACL_FLOAT, {2, 3}), Array(ACL_FLOAT, {2, 3}, {kNan}))});
  ExpectRuns(OP(aclnnReduceSum), {empty, Dims{2}, false, ACL_FLOAT, Out(Array(ACL_FLOAT, {2, 0}))},
             kNoLaunch);
  const Array seven(ACL_FLOAT, {}, {7});
  for (const Dims& dims : {Dims{}, Dims{0}, Dims{-1}}) {
    ExpectRuns(OP(aclnnReduceSum), {seven, dims, true, ACL_FLOAT, Out(seven)});
    ExpectRuns(OP(aclnnMean), {seven, dims, false, ACL_FLOAT, Out(seven)});
  }
}

TEST_F(SumTest, AFullSumIntoShapeOne) {
  ExpectRuns(OP(aclnnReduceSum), {Array(ACL_FLOAT, {100003}, {1}), Dims{0}, false, ACL_FLOAT,
                                  Out(Vector(ACL_FLOAT, {100003}))});
}

TEST_F(SumTest, TheOutputOverlapsTheInput) {
  const Tensor x = In(RandomWhole(ACL_FLOAT, {67, 67}, 1, 9));
  const Tensor last_row = x.View({67}, {1}, x.values().size() - 67);
  for (const int64_t dim : {0, 1}) {
    ExpectRuns(OP(aclnnReduceSum),
               {x, Dims{dim}, false, ACL_FLOAT, last_row.Becomes(ref::Sum(x.values(), {dim}))});
  }
}

TEST_F(SumTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2});
  for (const Operator& op : {OP(aclnnReduceSum), OP(aclnnMean)}) {
    ExpectNullsRefused(op, {x, Dims{1}, false, ACL_FLOAT, out}, {"x", "dims", "", "", "out"});
    ExpectRefused(op, {x, Dims{2}, false, ACL_FLOAT, out}, {"dims", "2"});
    ExpectRefused(op, {x, Dims{-3}, false, ACL_FLOAT, out}, {"dims", "-3"});
    ExpectRefused(op, {x, Dims{1, -1}, false, ACL_FLOAT, out}, {"dims", "1"});
    ExpectRefused(op, {Iota(ACL_FLOAT, {}), Dims{1}, false, ACL_FLOAT, Blank(ACL_FLOAT, {})},
                  {"dims", "1"});
    ExpectRefused(op, {x, Dims{0}, false, ACL_FLOAT, out}, {"out", "[2]", "[3]"});
    ExpectTypeRefused(op, {x, Dims{1}, false, ACL_DOUBLE, out}, {"out", "float32", "float64"});
    ExpectTypeRefused(op, {x, Dims{1}, false, ACL_INT4, out}, {"dtype", "int4"});
  }
  ExpectTypeRefused(OP(aclnnMean), {x, Dims{1}, false, ACL_INT32, Blank(ACL_INT32, {2})},
                    {"dtype", "int32"});
}

}  // namespace
}  // namespace harness
