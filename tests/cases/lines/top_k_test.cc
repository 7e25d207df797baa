// Top-k in rounds, each of which keeps the best k of every 4,096 candidates.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using TopKTest = DeviceTest;

// `survivors` counts the positions that the first two rounds hand on, in the workspace.
Cost Rounds(uint64_t rounds, uint64_t survivors) {
  constexpr uint64_t kRoomToAlign = 255;
  return {.launches = rounds, .workspace = survivors * sizeof(uint32_t) + kRoomToAlign};
}

void ExpectBest(const Tensor& x, int64_t k, bool largest, const Cost& cost, int64_t dim = -1,
                aclDataType index_type = ACL_INT64, Layout layout = kDense) {
  const ref::Sorted top = ref::Topk(x.values(), k, dim, largest);
  ExpectRuns(OP(aclnnTopk),
             {x, k, dim, largest, true, Out(top.values, layout),
              Out(ref::Cast(top.indices, index_type), layout)},
             cost);
}

TEST_F(TopKTest, EveryLengthAroundAPart) {
  for (const int64_t length : {1025, 4095, 4096}) {
    ExpectBest(In(Random(ACL_FLOAT, {2, length})), 50, true, kOneLaunch);
  }
  // The last part has fewer than k, exactly k, or all that it can hold.
  ExpectBest(In(Iota(ACL_FLOAT, {2, 4097})), 50, true, Rounds(2, 102));
  ExpectBest(In(Iota(ACL_FLOAT, {2, 4146})), 50, true, Rounds(2, 200));
  ExpectBest(In(Random(ACL_FLOAT, {2, 8192})), 50, false, Rounds(2, 200));
  ExpectBest(In(Random(ACL_FLOAT, {2, 50257})), 50, true, Rounds(2, 1300));
}

TEST_F(TopKTest, AnyKUpToAQuarterOfAPart) {
  const Tensor x = In(RandomWhole(ACL_FLOAT, {9401}, -300, 300));
  ExpectBest(x, 0, true, kNoLaunch);
  for (const int64_t k : {1, 2, 257, 1023, 1024}) ExpectBest(x, k, k % 2 == 0, Rounds(2, 3 * k));
  ExpectBest(x, 1025, true, {.launches = 3});
}

// 70,001 candidates become 17,369, then 4,985, then 1,889.
TEST_F(TopKTest, LaterRoundsReuseTheWorkspace) {
  ExpectBest(In(RandomWhole(ACL_FLOAT, {2, 70001}, -999, 999)), 1000, true, Rounds(4, 44708));
}

TEST_F(TopKTest, TiesGoToTheFirstPositions) {
  // With the worst key, the elements also tie with what fills the last part.
  for (const Value& only : {Value(7), Value(kNan)}) {
    for (const bool largest : {false, true}) {
      ExpectBest(In(Array(ACL_FLOAT, {4101}, {only})), 19, largest, Rounds(2, 24));
    }
  }
  ExpectBest(In(RandomWhole(ACL_FLOAT, {9001}, 0, 200)), 100, true, Rounds(2, 300));
}

TEST_F(TopKTest, NaNsAndZerosKeepTheirBitsAndOrder) {
  const Array odd = ref::FromBits(ACL_FLOAT, {0, 0xFFC00001, 0x80000000, 0x7F800000, 0x7FC00002});
  const Array x = ref::Repeat(ref::Cat({odd, Array(ACL_FLOAT, {2002}, {1})}, 0), {3});
  for (const bool largest : {false, true}) ExpectBest(In(x), 11, largest, Rounds(2, 22));
}

TEST_F(TopKTest, EveryDtype) {
  for (size_t i = 0; i < ref::kRealTypes.size(); ++i) {
    const aclDataType dtype = ref::kRealTypes[i];
    const Array x = ref::Cat({RandomBits(dtype, {4201}), ref::Extremes(dtype)}, 0);
    ExpectBest(In(x), 33, i % 2 == 0, Rounds(2, 66));
  }
}

TEST_F(TopKTest, EveryAxisAndLayout) {
  const Array x = RandomWhole(ACL_FLOAT, {2, 4133}, -99, 99);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    ExpectBest(In(x, NthLayout(i)), 7, true, Rounds(2, 28), 1, ACL_INT32, NthLayout(i + 3));
  }
  ExpectBest(In(Random(ACL_FLOAT, {2, 4133, 3})), 7, false, Rounds(2, 84), 1);
  ExpectBest(In(Random(ACL_FLOAT, {2, 1})).Expanded({2, 4133}), 7, false, Rounds(2, 28));
}

TEST_F(TopKTest, TheValuesMayOverlapTheInput) {
  const Tensor x = In(Random(ACL_FLOAT, {4133}));
  const ref::Sorted top = ref::Topk(x.values(), 600, 0, true);
  ExpectRuns(OP(aclnnTopk),
             {x, 600, 0, true, true, x.View({600}, {1}).Becomes(top.values), Out(top.indices)});
}

}  // namespace
}  // namespace harness
