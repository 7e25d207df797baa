// Permute, Slice and Expand.
#include <algorithm>
#include <limits>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using MovementTest = DeviceTest;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kSmallest = std::numeric_limits<int64_t>::min();

TEST_F(MovementTest, TransposesAroundATileInEveryElementSize) {
  for (const aclDataType dtype : ref::kTypeOfEachSize) {
    for (const Dims& shape :
         {Dims{3, 5}, Dims{32, 64}, Dims{33, 31}, Dims{129, 67}, Dims{1000, 3}, Dims{2, 1001}}) {
      const Array x = RandomBits(dtype, shape);
      ExpectRuns(OP(aclnnPermute), {x, Dims{1, 0}, Out(ref::Permute(x, {1, 0}))}, kOneLaunch);
    }
  }
}

TEST_F(MovementTest, EveryPermutationOfFourAxes) {
  const Array x = RandomBits(ACL_FLOAT, {3, 18, 5, 35});
  Dims dims = {0, 1, 2, 3};
  for (bool more = true; more; more = std::ranges::next_permutation(dims).found) {
    ExpectRuns(OP(aclnnPermute), {x, dims, Out(ref::Permute(x, dims))}, kOneLaunch);
  }
}

TEST_F(MovementTest, LargePermutations) {
  const Array matrix = RandomBits(ACL_FLOAT, {613, 521});
  ExpectRuns(OP(aclnnPermute), {matrix, Dims{-1, -2}, Out(ref::Permute(matrix, {1, 0}))},
             kOneLaunch);
  const Array image = RandomBits(ACL_UINT8, {2, 227, 229, 3});
  const Dims to_planes = {0, 3, 1, 2};
  ExpectRuns(OP(aclnnPermute), {image, to_planes, Out(ref::Permute(image, to_planes))}, kOneLaunch);
  // More batches than a grid's y or z can count.
  const Array batch = RandomBits(ACL_FLOAT, {70001, 2, 3});
  ExpectRuns(OP(aclnnPermute), {batch, Dims{0, 2, 1}, Out(ref::Permute(batch, {0, 2, 1}))},
             kOneLaunch);
}

TEST_F(MovementTest, PermuteAtRankEightAndOntoItsInput) {
  const Array x = RandomBits(ACL_FLOAT, {2, 3, 2, 3, 2, 3, 2, 3});
  const Dims dims = {7, 2, 5, 0, 3, 6, 1, 4};
  ExpectRuns(OP(aclnnPermute), {x, dims, Out(ref::Permute(x, dims))}, kOneLaunch);
  const Tensor square = In(RandomBits(ACL_FLOAT, {67, 67}));
  ExpectRuns(OP(aclnnPermute),
             {square, Dims{1, 0}, square.Becomes(ref::Permute(square.values(), {1, 0}))});
}

TEST_F(MovementTest, EveryLayout) {
  const Array x = RandomBits(ACL_FLOAT, {6, 1, 37});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    const Tensor in = In(x, NthLayout(i));
    const Layout out = NthLayout(i + 3);
    ExpectRuns(OP(aclnnPermute), {in, Dims{2, 0, 1}, Out(ref::Permute(x, {2, 0, 1}), out)},
               kOneLaunch);
    ExpectRuns(OP(aclnnSlice), {in, 2, 3, 33, 2, Out(ref::Slice(x, 2, 3, 33, 2), out)}, kOneLaunch);
    ExpectRuns(OP(aclnnExpand), {in, Dims{6, 4, 37}, Out(ref::Expand(x, {6, 4, 37}), out)},
               kOneLaunch);
  }
}

TEST_F(MovementTest, SliceAndExpandInEveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i, 4)) continue;
    const Array x = RandomBits(ref::kAllTypes[i], {5, 71});
    ExpectRuns(OP(aclnnSlice), {x, 1, 1, 68, 1, Out(ref::Slice(x, 1, 1, 68))}, kOneLaunch);
    ExpectRuns(OP(aclnnExpand), {x, Dims{3, 5, 71}, Out(ref::Expand(x, {3, 5, 71}))}, kOneLaunch);
  }
}

TEST_F(MovementTest, SliceWrapsAndClampsAsPythonDoes) {
  const Array x = Iota(ACL_FLOAT, {7});
  const auto expect_slice = [&](int64_t start, int64_t end, int64_t step, const Array& result) {
    ExpectRuns(OP(aclnnSlice), {x, -1, start, end, step, Out(result)});
  };
  expect_slice(1, 6, 2, Vector(ACL_FLOAT, {1, 3, 5}));
  expect_slice(-3, -1, 1, Vector(ACL_FLOAT, {4, 5}));
  expect_slice(-100, 100, 3, Vector(ACL_FLOAT, {0, 3, 6}));
  expect_slice(kSmallest, kLargest, 1, x);
  expect_slice(2, kLargest, kLargest, Vector(ACL_FLOAT, {2}));
  expect_slice(5, 2, 1, Array(ACL_FLOAT, {0}));
  expect_slice(7, 9, 1, Array(ACL_FLOAT, {0}));
}

TEST_F(MovementTest, ExpandKeepsALengthGivenAsMinusOne) {
  const Array x(ACL_FLOAT, {2, 1}, {1, 2});
  ExpectRuns(OP(aclnnExpand), {x, Dims{-1, 3}, Out(Array(ACL_FLOAT, {2, 3}, {1, 1, 1, 2, 2, 2}))});
}

TEST_F(MovementTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {2, 0, 3});
  ExpectRuns(OP(aclnnPermute), {empty, Dims{2, 0, 1}, Out(Array(ACL_FLOAT, {3, 2, 0}))}, kNoLaunch);
  ExpectRuns(OP(aclnnSlice), {empty, 2, 1, 3, 1, Out(Array(ACL_FLOAT, {2, 0, 2}))}, kNoLaunch);
  ExpectRuns(OP(aclnnExpand), {Iota(ACL_FLOAT, {1, 3}), Dims{2, 0, 3}, Out(empty)}, kNoLaunch);
  const Array seven(ACL_FLOAT, {}, {7});
  ExpectRuns(OP(aclnnPermute), {seven, Dims{}, Out(seven)});
  ExpectRuns(OP(aclnnExpand), {seven, Dims{301, 7}, Out(Array(ACL_FLOAT, {301, 7}, {7}))});
}

TEST_F(MovementTest, BadPermutationsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {3, 2});
  const Operator permute = OP(aclnnPermute);
  ExpectNullsRefused(permute, {x, Dims{1, 0}, out}, {"x", "dims", "out"});
  ExpectRefused(permute, {x, Dims{1}, out}, {"dims", "[1]"});
  ExpectRefused(permute, {x, Dims{1, -1}, out}, {"dims", "1"});
  ExpectRefused(permute, {x, Dims{2, 0}, out}, {"dims", "2"});
  ExpectRefused(permute, {x, Dims{0, 1}, out}, {"out", "[3, 2]", "[2, 3]"});
}

TEST_F(MovementTest, BadSlicesAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 2});
  const Operator slice = OP(aclnnSlice);
  ExpectNullsRefused(slice, {x, 1, 0, 2, 1, out}, {"x", "", "", "", "", "out"});
  ExpectRefused(slice, {x, 2, 0, 2, 1, out}, {"dim", "2"});
  ExpectRefused(slice, {x, kSmallest, 0, 2, 1, out}, {"dim", "-9223372036854775808"});
  ExpectRefused(slice, {x, 1, 0, 2, 0, out}, {"step", "0"});
  ExpectRefused(slice, {x, 1, 2, 0, -1, out}, {"step", "-1"});
  ExpectRefused(slice, {x, 1, 0, 3, 1, out}, {"out", "[2, 2]", "[2, 3]"});
  ExpectRefused(slice, {Iota(ACL_FLOAT, {}), 0, 0, 1, 1, Blank(ACL_FLOAT, {})}, {"dim", "0"});
}

TEST_F(MovementTest, BadExpansionsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 1});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  const Operator expand = OP(aclnnExpand);
  ExpectNullsRefused(expand, {x, Dims{2, 3}, out}, {"x", "shape", "out"});
  ExpectRefused(expand, {x, Dims{3, 3}, out}, {"shape", "[3, 3]", "[2, 1]"});
  ExpectRefused(expand, {x, Dims{2}, out}, {"shape", "[2]"});
  ExpectRefused(expand, {x, Dims{2, -3}, out}, {"shape", "-3"});
  ExpectRefused(expand, {x, Dims{-1, 2, 3}, out}, {"shape", "-1"});
  ExpectRefused(expand, {x, Dims{2, kLargest}, out}, {"shape", "9223372036854775807"});
  ExpectRefused(expand, {x, Dims{1, 1, 1, 1, 1, 1, 1, 2, 3}, out},
                {"shape", "[1, 1, 1, 1, 1, 1, 1, 2, 3]"});
  ExpectRefused(expand, {x, Dims{2, 4}, out}, {"out", "[2, 3]", "[2, 4]"});
}

}  // namespace
}  // namespace harness
