// Scatters along the last axis, whose updates a block sorts. The reference makes them in order of
// position, and is matched bit for bit.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using BlockScatterTest = DeviceTest;
using ref::Combine;

void ExpectInPlace(const Array& x, const Tensor& index, const Tensor& src, Combine combine,
                   Layout layout = kDense, const Cost& cost = kOneLaunch) {
  const Tensor target = In(x, layout);
  const Array result = ref::Scatter(x, -1, index.values(), src.values(), combine);
  ExpectRuns(OP(aclnnScatter),
             {target, -1, index, src, static_cast<int>(combine), target.Becomes(result)}, cost);
}

void ExpectRandom(int64_t lines, int64_t length, int64_t targets, Combine combine,
                  aclDataType dtype = ACL_FLOAT, const Cost& cost = kOneLaunch) {
  ExpectInPlace(Random(dtype, {lines, targets}),
                In(RandomWhole(ACL_INT64, {lines, length}, -targets, targets - 1)),
                In(Random(dtype, {lines, length})), combine, kDense, cost);
}

// Teams of 4 to 256 threads, of which the last block has fewer than it could.
TEST_F(BlockScatterTest, EveryLengthAroundATeam) {
  for (const int64_t length : {9, 16, 17, 33, 127, 128, 129, 257, 513, 1023, 1024}) {
    for (const Combine combine : {Combine::kOverwrite, Combine::kAdd}) {
      ExpectRandom(1100 / length + 1, length, length / 3, combine);
    }
  }
}

TEST_F(BlockScatterTest, OneDestinationOrHardlyACollision) {
  for (const Combine combine : {Combine::kOverwrite, Combine::kAdd, Combine::kMultiply}) {
    ExpectRandom(5, 64, 1, combine);
    ExpectRandom(2, 601, 50257, combine);
  }
}

// Few long lines go through the radix sort instead.
TEST_F(BlockScatterTest, ManyLongLinesNeedNoWorkspace) {
  ExpectRandom(128, 1031, 301, Combine::kAdd);
  ExpectRandom(3, 1031, 301, Combine::kAdd, ACL_FLOAT, {.launches = 3});
}

// A key has room for 2^22 - 1 destinations.
TEST_F(BlockScatterTest, TheLastDestinationOfALongLine) {
  for (const int64_t targets : {(1 << 22) - 1, 1 << 22}) {
    ExpectInPlace(Array(ACL_INT8, {targets}), In(Array(ACL_INT32, {12}, {-1, 0, -2})),
                  In(Iota(ACL_INT8, {12}, 1)), Combine::kAdd);
  }
}

TEST_F(BlockScatterTest, EverySizeOfElement) {
  for (const aclDataType dtype : {ACL_BOOL, ACL_INT16, ACL_INT64, ACL_COMPLEX128}) {
    ExpectRandom(3, 131, 40, Combine::kAdd, dtype);
  }
  ExpectRandom(3, 131, 40, Combine::kOverwrite, ACL_BF16);
  // The sums are kept in float32.
  ExpectRandom(3, 131, 40, Combine::kAdd, ACL_BF16, {});
}

TEST_F(BlockScatterTest, EveryLayout) {
  const Array x = Random(ACL_FLOAT, {4, 3, 21});
  const Array index = RandomWhole(ACL_INT32, {3, 2, 45}, 0, 20);
  const Array src = Random(ACL_FLOAT, {3, 2, 45});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    ExpectInPlace(x, In(index, NthLayout(i + 3)), In(src, NthLayout(i + 6)), Combine::kAdd,
                  NthLayout(i));
  }
  const Tensor shared = In(RandomWhole(ACL_INT64, {45}, 0, 20)).Expanded({3, 2, 45});
  ExpectInPlace(x, shared, In(src), Combine::kAdd);
}

TEST_F(BlockScatterTest, ABadIndexIsSkippedAndReported) {
  const Array x = Random(ACL_FLOAT, {3, 40});
  const Array src = Random(ACL_FLOAT, {3, 131});
  for (const int64_t bad : {int64_t{40}, int64_t{-41}, (int64_t{1} << 22) + 7, INT64_MIN}) {
    Array index = RandomWhole(ACL_INT64, {3, 131}, 0, 39);
    index.Set(200, bad);
    ExpectFault(OP(aclnnScatterAdd),
                {x, 1, index, src, Out(ref::Scatter(x, 1, index, src, Combine::kAdd))},
                {"aclnnScatterAdd"});
  }
}

}  // namespace
}  // namespace harness
