// Scatter, ScatterAdd, IndexAdd, InplaceIndexCopy and InplaceIndexFillTensor.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ScatterTest = DeviceTest;
using ref::Combine;

void ExpectScatter(const Array& x, int64_t dim, const Array& index, const Array& src,
                   Combine combine) {
  ExpectRuns(OP(aclnnScatter), {x, dim, index, src, static_cast<int>(combine),
                                Out(ref::Scatter(x, dim, index, src, combine))});
}

// Every index is repeated, so these also show that updates apply in order of position.
TEST_F(ScatterTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const aclDataType dtype = ref::kAllTypes[i];
    const aclDataType index_type = i % 2 == 0 ? ACL_INT32 : ACL_INT64;
    const Array x = Random(dtype, {7, 19});
    const Array src = Random(dtype, {23, 19});
    const Array elements = RandomWhole(index_type, {23, 19}, -7, 6);
    const Array rows = RandomWhole(index_type, {23}, 0, 6);
    if (IsSampled(i, 3)) {
      ExpectRuns(OP(aclnnScatterAdd),
                 {x, 0, elements, src, Out(ref::Scatter(x, 0, elements, src, Combine::kAdd))});
    }
    if (IsSampled(i + 2, 3)) {
      const Value alpha = dtype == ACL_BOOL ? Value(true) : Value(-2);
      ExpectRuns(OP(aclnnIndexAdd),
                 {x, 0, rows, src, alpha, Out(ref::IndexAdd(x, 0, rows, src, alpha))});
    }
    if (IsSampled(i + 2, 5)) ExpectScatter(x, 0, elements, src, Combine::kMultiply);
    if (IsSampled(i + 1, 5)) {
      const Array bits = RandomBits(dtype, {23, 19});
      ExpectScatter(x, 0, elements, bits, Combine::kOverwrite);
      ExpectRuns(OP(aclnnInplaceIndexCopy),
                 {InOut(x, ref::IndexCopy(x, 0, rows, bits)), 0, rows, bits});
      ExpectRuns(OP(aclnnInplaceIndexFillTensor),
                 {InOut(x, ref::IndexFill(x, 1, {3, -1, 3}, 1)), 1, Dims{3, -1, 3}, 1});
    }
  }
}

TEST_F(ScatterTest, EachReductionByExample) {
  const Array x = Vector(ACL_FLOAT, {1, 2, 3});
  const Array index = Vector(ACL_INT64, {2, 0, -1});
  const Array src = Vector(ACL_FLOAT, {10, 20, 30});
  ExpectRuns(OP(aclnnScatter), {x, 0, index, src, 0, Out(Vector(ACL_FLOAT, {20, 2, 30}))});
  ExpectRuns(OP(aclnnScatter), {x, 0, index, src, 1, Out(Vector(ACL_FLOAT, {21, 2, 43}))});
  ExpectRuns(OP(aclnnScatter), {x, 0, index, src, 2, Out(Vector(ACL_FLOAT, {20, 2, 900}))});
}

TEST_F(ScatterTest, EveryAxis) {
  const Array x = Random(ACL_FLOAT, {5, 6, 7});
  // The index may be shorter than both x and src.
  const Array elements = RandomWhole(ACL_INT64, {4, 3, 6}, -5, 4);
  const Array larger = Random(ACL_FLOAT, {4, 8, 9});
  const Array list = RandomWhole(ACL_INT64, {9}, 0, 4);
  for (const int64_t dim : {0, -2, 2}) {
    ExpectScatter(x, dim, elements, larger, Combine::kAdd);
    Dims shape = x.shape();
    shape[ref::Axis(dim, 3)] = list.size();
    const Array src = Random(ACL_FLOAT, shape);
    ExpectRuns(OP(aclnnIndexAdd),
               {x, dim, list, src, 0.5, Out(ref::IndexAdd(x, dim, list, src, 0.5))});
    ExpectRuns(OP(aclnnInplaceIndexCopy),
               {InOut(x, ref::IndexCopy(x, dim, list, src)), dim, list, src});
    ExpectRuns(OP(aclnnInplaceIndexFillTensor),
               {InOut(x, ref::IndexFill(x, dim, {4, -5}, -kInf)), dim, Dims{4, -5}, -kInf});
  }
}

TEST_F(ScatterTest, EveryLayout) {
  const Array x = Random(ACL_FLOAT, {9, 1, 21});
  const Array src = Random(ACL_FLOAT, {13, 1, 21});
  const Array elements = RandomWhole(ACL_INT64, {13, 1, 21}, 0, 8);
  const Array rows = RandomWhole(ACL_INT64, {13}, 0, 8);
  const Array added = ref::Scatter(x, 0, elements, src, Combine::kAdd);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i, 3)) continue;
    const Tensor source = In(src, NthLayout(i + 6));
    ExpectRuns(OP(aclnnScatterAdd), {In(x, NthLayout(i)), 0, In(elements, NthLayout(i + 3)), source,
                                     Out(added, NthLayout(i + 5))});
    ExpectRuns(OP(aclnnInplaceIndexCopy),
               {InOut(x, ref::IndexCopy(x, 0, rows, src), NthLayout(i + 5)), 0,
                In(rows, NthLayout(i + 3)), source});
  }
}

TEST_F(ScatterTest, TheOutputMayBeXOrOverlapSrc) {
  const Tensor x = In(Random(ACL_FLOAT, {67, 5}));
  const Array values = x.values();
  const Array order = ref::RandomPermutation(ACL_INT64, 67);
  const Array elements = RandomWhole(ACL_INT64, {67, 5}, 0, 66);
  const Array src = Random(ACL_FLOAT, {67, 5});
  ExpectRuns(OP(aclnnIndexAdd),
             {x, 0, order, src, 1, x.Becomes(ref::IndexAdd(values, 0, order, src))});
  ExpectRuns(OP(aclnnIndexAdd),
             {x, 0, order, x, 1, x.Becomes(ref::IndexAdd(values, 0, order, values))});
  ExpectRuns(
      OP(aclnnScatterAdd),
      {x, 0, elements, src, x.Becomes(ref::Scatter(values, 0, elements, src, Combine::kAdd))});
  ExpectRuns(
      OP(aclnnScatterAdd),
      {src, 0, elements, x, x.Becomes(ref::Scatter(src, 0, elements, values, Combine::kAdd))});
  ExpectRuns(OP(aclnnInplaceIndexCopy),
             {x.Becomes(ref::IndexCopy(values, 0, order, values)), 0, order, x});
}

// The reference adds in order of position and is matched bit for bit, which atomics could not do.
TEST_F(ScatterTest, ManyCollisionsGiveTheSameBitsOnEveryRun) {
  for (const int64_t targets : {3, 5003}) {
    const Array x = Random(ACL_FLOAT, {targets});
    const Array index = RandomWhole(ACL_INT64, {70001}, 0, targets - 1);
    const Array src = Random(ACL_FLOAT, {70001});
    ExpectRuns(OP(aclnnScatterAdd),
               {x, 0, index, src, Out(ref::Scatter(x, 0, index, src, Combine::kAdd))});
    ExpectScatter(x, 0, index, src, Combine::kOverwrite);
  }
  const Array table = Random(ACL_FLOAT, {97, 131});
  const Array rows = RandomWhole(ACL_INT32, {1501}, 0, 96);
  const Array gradients = Random(ACL_FLOAT, {1501, 131});
  ExpectRuns(OP(aclnnIndexAdd),
             {table, 0, rows, gradients, 1, Out(ref::IndexAdd(table, 0, rows, gradients))});
}

// The host groups these by target. CUDA moves them in vectors where widths and addresses allow.
TEST_F(ScatterTest, ManyLongRowsKeepTheirOrder) {
  const Array index = RandomWhole(ACL_INT64, {1031}, 0, 1000);
  for (const auto& [dtype, width] :
       {std::pair{ACL_FLOAT, 264}, {ACL_BF16, 276}, {ACL_FLOAT16, 263}}) {
    const Array x = Random(dtype, {1001, width});
    const Array src = Random(dtype, {1031, width});
    ExpectRuns(OP(aclnnIndexAdd), {x, 0, index, src, 1, Out(ref::IndexAdd(x, 0, index, src))});
    if (dtype != ACL_FLOAT) continue;
    ExpectRuns(OP(aclnnInplaceIndexCopy),
               {InOut(x, ref::IndexCopy(x, 0, index, src)), 0, index, src});
  }
}

TEST_F(ScatterTest, ManyShortRowsInEveryLayout) {
  const Array index = RandomWhole(ACL_INT32, {1031}, 0, 40);
  const Array x = Random(ACL_FLOAT, {2, 41, 8});
  const Array src = Random(ACL_FLOAT, {2, 1031, 8});
  const Array copied = ref::IndexCopy(x, 1, index, src);
  for (const Layout layout : kAllLayouts) {
    ExpectRuns(OP(aclnnInplaceIndexCopy), {InOut(x, copied, layout), 1, index, src});
    ExpectRuns(OP(aclnnInplaceIndexCopy), {InOut(x, copied), 1, index, In(src, layout)});
  }
}

TEST_F(ScatterTest, ManyIndicesInEveryDtype) {
  const Array index = RandomWhole(ACL_INT32, {1031}, 0, 400);
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i, 7)) continue;
    const aclDataType dtype = ref::kAllTypes[i];
    const Array x = Random(dtype, {401});
    ExpectScatter(x, 0, index, Random(dtype, {1031}), Combine::kAdd);
    ExpectScatter(x, 0, index, RandomBits(dtype, {1031}), Combine::kOverwrite);
  }
}

TEST_F(ScatterTest, ManyIndicesInEachOfAFewLines) {
  const Array x = Random(ACL_FLOAT, {3, 401, 4});
  const Array src = Random(ACL_FLOAT, {2, 1031, 3});
  const Array index = RandomWhole(ACL_INT32, {2, 1031, 3}, -401, 400);
  for (const Combine combine : {Combine::kOverwrite, Combine::kAdd, Combine::kMultiply}) {
    ExpectScatter(x, 1, index, src, combine);
  }
  const Tensor shared = In(RandomWhole(ACL_INT64, {2, 1031, 1}, 0, 400)).Expanded({2, 1031, 3});
  ExpectRuns(OP(aclnnScatterAdd),
             {x, 1, shared, In(src, kReversed),
              Out(ref::Scatter(x, 1, shared.values(), src, Combine::kAdd), kGapped)});
}

TEST_F(ScatterTest, SixteenBitFloatsAccumulateInFloat32) {
  const Array zero(ACL_BF16, {1});
  const Array index(ACL_INT64, {1000});
  const Array ones(ACL_BF16, {1000}, {1});
  const Tensor out = Out(Vector(ACL_BF16, {1000}));
  ExpectRuns(OP(aclnnScatterAdd), {zero, 0, index, ones, out});
  ExpectRuns(OP(aclnnIndexAdd), {zero, 0, index, ones, 1, out});
}

TEST_F(ScatterTest, ScalarsKeepTheirPrecision) {
  const Array first(ACL_INT64, {1});
  const int64_t large = (int64_t{1} << 53) + 1;
  ExpectRuns(OP(aclnnIndexAdd), {Array(ACL_DOUBLE, {1}), 0, first, Vector(ACL_DOUBLE, {1}), 0.1,
                                 Out(Vector(ACL_DOUBLE, {0.1}))});
  ExpectRuns(OP(aclnnIndexAdd),
             {first, 0, first, Vector(ACL_INT64, {1}), large, Out(Vector(ACL_INT64, {large}))});
  ExpectRuns(OP(aclnnInplaceIndexFillTensor), {Out(Vector(ACL_INT64, {large})), 0, Dims{0}, large});
}

TEST_F(ScatterTest, EmptyAndRankZero) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array none(ACL_INT64, {0});
  const Array nothing(ACL_FLOAT, {0, 3});
  ExpectRuns(OP(aclnnIndexAdd), {x, 0, none, nothing, 1, Out(x)});
  ExpectRuns(OP(aclnnScatterAdd), {x, 0, none.Reshaped({0, 3}), nothing, Out(x)});
  ExpectRuns(OP(aclnnInplaceIndexCopy), {x, 0, none, nothing}, kNoLaunch);
  ExpectRuns(OP(aclnnInplaceIndexFillTensor), {x, 0, Dims{}, 9}, kNoLaunch);
  ExpectRuns(OP(aclnnInplaceIndexFillTensor), {nothing, 1, Dims{2}, 9}, kNoLaunch);
  ExpectRuns(OP(aclnnIndexAdd), {x, 0, Array(ACL_INT64, {}, {1}), Iota(ACL_FLOAT, {1, 3}), 1,
                                 Out(Array(ACL_FLOAT, {2, 3}, {0, 1, 2, 3, 5, 7}))});
}

TEST_F(ScatterTest, ABadIndexIsSkippedAndReported) {
  const Array x(ACL_FLOAT, {5});
  const Array src = Vector(ACL_FLOAT, {1, 2});
  const Array result = Vector(ACL_FLOAT, {1, 0, 0, 0, 0});
  for (const int64_t bad :
       {int64_t{5}, int64_t{-1}, int64_t{-6}, (int64_t{1} << 32) + 1, INT64_MIN}) {
    const Array index = Vector(ACL_INT64, {0, bad});
    ExpectFault(OP(aclnnIndexAdd), {x, 0, index, src, 1, Out(result)}, {"aclnnIndexAdd"});
    ExpectFault(OP(aclnnInplaceIndexCopy), {InOut(x, result), 0, index, src},
                {"aclnnInplaceIndexCopy"});
    if (bad == -1) continue;
    ExpectFault(OP(aclnnScatter), {x, 0, index, src, 0, Out(result)}, {"aclnnScatter"});
    ExpectFault(OP(aclnnScatterAdd), {x, 0, index, src, Out(result)}, {"aclnnScatterAdd"});
  }
}

TEST_F(ScatterTest, OneBadIndexAmongMany) {
  const Array x = Random(ACL_FLOAT, {101});
  const Array src = Random(ACL_FLOAT, {20011});
  Array index = RandomWhole(ACL_INT64, {20011}, 0, 100);
  index.Set(12345, (int64_t{1} << 32) + 7);
  ExpectFault(OP(aclnnIndexAdd), {x, 0, index, src, 1, Out(ref::IndexAdd(x, 0, index, src))},
              {"aclnnIndexAdd"});
}

// Threads divide narrow rows by their index, and wide ones by column.
TEST_F(ScatterTest, OneBadIndexAmongManyRows) {
  for (const int64_t width : {67, 5003}) {
    const int64_t count = 150000 / width;
    const Array x = Random(ACL_FLOAT, {11, width});
    const Array src = Random(ACL_FLOAT, {count, width});
    Array index = RandomWhole(ACL_INT64, {count}, 0, 10);
    index.Set(count / 2, 11);
    ExpectFault(OP(aclnnIndexAdd), {x, 0, index, src, 1, Out(ref::IndexAdd(x, 0, index, src))},
                {"aclnnIndexAdd"});
  }
}

TEST_F(ScatterTest, ManyComplexUpdatesAlignedOnlyToTheirParts) {
  const Array index = RandomWhole(ACL_INT64, {2003}, 0, 100);
  for (const aclDataType dtype : {ACL_COMPLEX64, ACL_COMPLEX128}) {
    const Array x = Random(dtype, {101});
    const Array src = Random(dtype, {2003});
    ExpectRuns(OP(aclnnScatterAdd), {x, 0, index, In(src, kShifted),
                                     Out(ref::Scatter(x, 0, index, src, Combine::kAdd), kShifted)});
  }
}

TEST_F(ScatterTest, FillsWholeRows) {
  for (const aclDataType dtype : {ACL_INT8, ACL_FLOAT, ACL_COMPLEX128}) {
    const Array x = Random(dtype, {5, 67});
    ExpectRuns(OP(aclnnInplaceIndexFillTensor),
               {InOut(x, ref::IndexFill(x, 0, {3, -1}, 7)), 0, Dims{3, -1}, 7});
  }
}

TEST_F(ScatterTest, BadScattersAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array index(ACL_INT64, {2, 4});
  const Array src = Iota(ACL_FLOAT, {2, 4});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  const Operator scatter = OP(aclnnScatter);
  const Operator add = OP(aclnnScatterAdd);
  ExpectNullsRefused(scatter, {x, 1, index, src, 0, out}, {"x", "", "index", "src", "", "out"});
  ExpectNullsRefused(add, {x, 1, index, src, out}, {"x", "", "index", "src", "out"});
  ExpectRefused(scatter, {x, 1, index, src, 3, out}, {"reduce", "3"});
  ExpectRefused(scatter, {x, -3, index, src, 0, out}, {"dim", "-3"});
  ExpectRefused(scatter, {x, 0, index, src, 0, out}, {"index", "[2, 4]", "[2, 3]"});
  ExpectRefused(add, {x, 1, index, x, out}, {"src", "[2, 4]", "[2, 3]"});
  ExpectRefused(add, {x, 1, Array(ACL_INT64, {2}), src, out}, {"index", "[2]"});
  ExpectRefused(add, {x, 1, index, src, Blank(ACL_FLOAT, {2, 4})}, {"out", "[2, 4]", "[2, 3]"});
  ExpectTypeRefused(add, {x, 1, src, src, out}, {"index", "float32"});
  ExpectTypeRefused(add, {x, 1, index, index, out}, {"src", "int64"});
}

TEST_F(ScatterTest, BadIndexUpdatesAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array index(ACL_INT64, {4});
  const Array src = Iota(ACL_FLOAT, {2, 4});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  const Operator add = OP(aclnnIndexAdd);
  const Operator copy = OP(aclnnInplaceIndexCopy);
  const Operator fill = OP(aclnnInplaceIndexFillTensor);
  ExpectNullsRefused(add, {x, 1, index, src, 1, out}, {"x", "", "index", "src", "alpha", "out"});
  ExpectNullsRefused(copy, {x, 1, index, src}, {"x", "", "index", "src"});
  ExpectNullsRefused(fill, {x, 1, Dims{0}, 1}, {"x", "", "index", "value"});
  ExpectRefused(add, {x, 2, index, src, 1, out}, {"dim", "2"});
  ExpectRefused(add, {x, 1, index, x, 1, out}, {"src", "[2, 3]"});
  ExpectRefused(add, {x, 1, index.Reshaped({2, 2}), src, 1, out}, {"index", "[2, 2]"});
  ExpectRefused(add, {index, 0, index, index, 0.5, Blank(ACL_INT64, {4})}, {"alpha", "0.5"});
  ExpectRefused(copy, {x, 0, index, src}, {"src", "[2, 4]"});
  ExpectTypeRefused(copy, {x, 1, index, ref::Cast(src, ACL_INT32)}, {"src", "int32"});
  ExpectTypeRefused(copy, {x, 1, ref::Cast(index, ACL_UINT8), src}, {"index", "uint8"});
  // These indices are on the host, so a bad one need not wait for the run.
  ExpectRefused(fill, {x, 1, Dims{0, 3}, 1}, {"index", "3"});
  ExpectRefused(fill, {x, 1, Dims{-4}, 1}, {"index", "-4"});
}

TEST_F(ScatterTest, AFewSixteenBitSlicesLeaveTheRestAlone) {
  const Array x = Random(ACL_BF16, {400, 33});
  const Array src = Random(ACL_BF16, {5, 33});
  const Array index = Vector(ACL_INT32, {7, 399, 7, 0, 7});
  const Tensor table = In(x);
  const Arguments in_place = {table, 0, index,
                              src,   3, table.Becomes(ref::IndexAdd(x, 0, index, src, 3))};
  ExpectRuns(OP(aclnnIndexAdd), in_place);
  Call call(OP(aclnnIndexAdd), in_place);
  ASSERT_EQ(call.Plan(), ACL_SUCCESS);
  EXPECT_LT(call.workspace_size(), x.bytes().size() / 4);

  const Array bad = Vector(ACL_INT32, {7, 400, 7, -1, 2});
  ExpectFault(OP(aclnnIndexAdd),
              {table, 0, bad, src, 3, table.Becomes(ref::IndexAdd(x, 0, bad, src, 3))},
              {"aclnnIndexAdd"});
  const Array one = Array(ACL_INT32, {}, {30});
  const Array column = Random(ACL_BF16, {400, 1});
  ExpectRuns(OP(aclnnIndexAdd),
             {x, 1, one, column, 1, Out(ref::IndexAdd(x, 1, one, column), kPermuted)});
}

TEST_F(ScatterTest, IndicesIntoAnEmptyAxisAreRefused) {
  const Array none(ACL_FLOAT, {0});
  const Array index = Vector(ACL_INT64, {0});
  const Array one = Vector(ACL_FLOAT, {1});
  ExpectRefused(OP(aclnnIndexAdd), {none, 0, index, one, 1, Blank(ACL_FLOAT, {0})},
                {"index", "[0]"});
  ExpectRefused(OP(aclnnScatter), {none, 0, index, one, 0, Blank(ACL_FLOAT, {0})},
                {"index", "[0]"});
}

}  // namespace
}  // namespace harness
