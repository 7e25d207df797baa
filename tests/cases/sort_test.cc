// Sort, Argsort and Topk.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using SortTest = DeviceTest;

void ExpectSort(const Tensor& x, int64_t dim, bool descending, aclDataType index_type = ACL_INT64,
                Layout layout = kDense) {
  const ref::Sorted sorted = ref::Sort(x.values(), dim, descending);
  ExpectRuns(OP(aclnnSort), {x, true, dim, descending, Out(sorted.values, layout),
                             Out(ref::Cast(sorted.indices, index_type), layout)});
}

void ExpectTopk(const Array& x, int64_t k, int64_t dim, bool largest) {
  const ref::Sorted top = ref::Topk(x, k, dim, largest);
  ExpectRuns(OP(aclnnTopk), {x, k, dim, largest, true, Out(top.values), Out(top.indices)});
}

// Short and long rows take different algorithms.
TEST_F(SortTest, EveryDtype) {
  for (size_t i = 0; i < ref::kRealTypes.size(); ++i) {
    const aclDataType dtype = ref::kRealTypes[i];
    const Array extremes = ref::Repeat(ref::Extremes(dtype), {2});
    ExpectSort(In(extremes), 0, i % 2 == 0);
    if (IsSampled(i + 2, 3))
      ExpectSort(In(ref::Cat({extremes, RandomBits(dtype, {9001})}, 0)), 0, i % 2 != 0);
  }
}

TEST_F(SortTest, TiesKeepTheirOrderAtEveryLength) {
  for (const int64_t length :
       {1, 2, 3, 31, 32, 33, 255, 257, 1024, 1025, 2049, 4096, 4097, 70001}) {
    const Tensor x = In(RandomWhole(ACL_FLOAT, {length < 5000 ? 3 : 1, length}, -9, 9));
    ExpectSort(x, -1, false);
    ExpectSort(x, -1, true);
  }
}

// On CUDA the row's number shares a key with the element, unless that has 64 bits.
TEST_F(SortTest, SeveralLongRowsStayApart) {
  for (const aclDataType dtype : {ACL_INT8, ACL_DOUBLE}) {
    const Array x = RandomWhole(dtype, {2, 4099, 3}, -9, 9);
    ExpectSort(In(x, kReversed), 1, dtype == ACL_DOUBLE, ACL_INT32, kGapped);
    ExpectTopk(x, 5, 1, dtype != ACL_DOUBLE);
  }
}

// The host deals these into buckets, with one thread or all of them to a row.
TEST_F(SortTest, VeryLongRowsOfAnyValues) {
  ExpectSort(In(RandomBits(ACL_FLOAT, {70001})), 0, true);
  ExpectSort(In(RandomBits(ACL_FLOAT, {33001, 2})), 0, false, ACL_INT32);
}

TEST_F(SortTest, ManyRows) {
  ExpectSort(In(Random(ACL_FLOAT, {70001, 3})), 1, false);
  ExpectSort(In(Random(ACL_FLOAT, {5003, 7})), 0, true);
}

TEST_F(SortTest, EveryAxisAndLayout) {
  const Array x = RandomWhole(ACL_FLOAT, {5, 1, 9, 35}, -9, 9);
  for (const int64_t dim : {0, 1, -2, 3}) ExpectSort(In(x), dim, false, ACL_INT32);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i, 3)) ExpectSort(In(x, NthLayout(i)), 3, false, ACL_INT64, NthLayout(i + 5));
  }
  ExpectSort(In(x).Expanded({5, 4, 9, 35}), 1, true);
}

TEST_F(SortTest, InPlace) {
  for (const int64_t length : {67, 9001}) {
    const Tensor x = In(Random(ACL_FLOAT, {2, length}));
    const ref::Sorted sorted = ref::Sort(x.values(), 1, false);
    ExpectRuns(OP(aclnnSort), {x, false, 1, false, x.Becomes(sorted.values), Out(sorted.indices)});
  }
}

TEST_F(SortTest, NaNsAndZerosSortByValueNotByBits) {
  const Array head =
      ref::FromBits(ACL_FLOAT, {0, 0xFFC00000, 0x80000000, 0xFF800000, 0x7FC00000, 0});
  for (const int64_t ones : {0, 194, 4994}) {
    const Array x = ref::Cat({head, Array(ACL_FLOAT, {ones}, {1})}, 0);
    const Array indices = ref::Cat(
        {Vector(ACL_INT64, {3, 0, 2, 5}), Iota(ACL_INT64, {ones}, 6), Vector(ACL_INT64, {1, 4})},
        0);
    ExpectRuns(OP(aclnnSort), {x, true, 0, false, Out(ref::Gather(x, 0, indices)), Out(indices)});
  }
}

TEST_F(SortTest, AScrambledRange) {
  Array x(ACL_FLOAT, {5003});
  Array indices(ACL_INT64, {5003});
  for (int64_t i = 0; i < x.size(); ++i) {
    x.Set(i, 7919 * i % 5003);
    indices.Set(7919 * i % 5003, i);
  }
  ExpectRuns(OP(aclnnSort), {x, true, 0, false, Out(Iota(ACL_FLOAT, {5003})), Out(indices)});
}

TEST_F(SortTest, ArgsortGivesEitherIndexType) {
  const Array x = RandomWhole(ACL_FLOAT, {7, 131}, -9, 9);
  ExpectRuns(OP(aclnnArgsort), {x, -1, false, Out(ref::Sort(x, 1, false).indices)});
  ExpectRuns(OP(aclnnArgsort),
             {x, 0, true, Out(ref::Cast(ref::Sort(x, 0, true).indices, ACL_INT32), kGapped)});
}

TEST_F(SortTest, TopkIsTheStartOfAStableSort) {
  ExpectRuns(OP(aclnnTopk),
             {Vector(ACL_FLOAT, {2, kNan, 1, 2}), 3, 0, true, true,
              Out(Vector(ACL_FLOAT, {kNan, 2, 2})), Out(Vector(ACL_INT32, {1, 0, 3}))});
  const Array x = RandomWhole(ACL_FLOAT, {7, 131}, -9, 9);
  for (const int64_t k : {0, 1, 5, 131}) ExpectTopk(x, k, -1, k % 2 == 1);
  ExpectTopk(x, 3, 0, false);
  ExpectTopk(Random(ACL_FLOAT16, {2, 32003}), 40, 1, true);
}

// Rising values beat every threshold so far, and equal ones must beat none.
TEST_F(SortTest, TopkOfLongRows) {
  ExpectTopk(Iota(ACL_FLOAT, {100003}), 7, 0, true);
  ExpectTopk(RandomWhole(ACL_INT8, {100003}, -9, 9), 30011, 0, false);
  ExpectTopk(RandomBits(ACL_DOUBLE, {100003}), 300, 0, true);
  ExpectTopk(RandomWhole(ACL_FLOAT, {2003, 3}, -9, 9), 1, 0, false);
}

TEST_F(SortTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {2, 0});
  const Tensor no_indices = Out(Array(ACL_INT64, {2, 0}));
  for (const int64_t dim : {0, 1}) {
    ExpectRuns(OP(aclnnSort), {empty, true, dim, false, Out(empty), no_indices}, kNoLaunch);
  }
  const Array seven(ACL_FLOAT, {}, {7});
  ExpectSort(In(seven), -1, false);
  ExpectTopk(seven, 1, 0, true);
  ExpectRuns(OP(aclnnArgsort), {seven, 0, false, Out(Array(ACL_INT64, {}))});
}

TEST_F(SortTest, BadArgumentsAreRefused) {
  const Operator sort = OP(aclnnSort);
  const Operator argsort = OP(aclnnArgsort);
  const Operator topk = OP(aclnnTopk);
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor values = Blank(ACL_FLOAT, {2, 3});
  const Tensor indices = Blank(ACL_INT64, {2, 3});
  ExpectNullsRefused(sort, {x, true, 1, false, values, indices},
                     {"x", "", "", "", "valuesOut", "indicesOut"});
  ExpectNullsRefused(argsort, {x, 1, false, indices}, {"x", "", "", "out"});
  ExpectNullsRefused(topk, {x, 3, 1, true, true, values, indices},
                     {"x", "", "", "", "", "valuesOut", "indicesOut"});
  ExpectRefused(sort, {x, true, 2, false, values, indices}, {"dim", "2"});
  ExpectRefused(sort, {x, true, 1, false, values, Blank(ACL_INT64, {3, 2})},
                {"indicesOut", "[3, 2]", "[2, 3]"});
  ExpectRefused(argsort, {x, -3, false, indices}, {"dim", "-3"});
  ExpectRefused(topk, {x, 4, 1, true, true, values, indices}, {"k", "4"});
  ExpectRefused(topk, {x, -1, 1, true, true, values, indices}, {"k", "-1"});
  ExpectRefused(topk, {x, 2, 1, true, true, values, indices}, {"valuesOut", "[2, 3]", "[2, 2]"});
  ExpectTypeRefused(sort, {x, true, 1, false, values, Blank(ACL_INT16, {2, 3})},
                    {"indicesOut", "int16"});
  ExpectTypeRefused(argsort, {Iota(ACL_COMPLEX64, {2, 3}), 1, false, indices}, {"x", "complex64"});
  ExpectTypeRefused(argsort, {x, 1, false, values}, {"out", "float32"});
}

}  // namespace
}  // namespace harness
