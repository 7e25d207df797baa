// What a copy writes, in every place.
#include <cstdlib>

#include "tests/copies/fixture.h"

namespace harness {
namespace {

using ref::Array;

// Complex128 fills a staging buffer with the fewest elements.
constexpr int64_t kChunkElements = (int64_t{8} << 20) / 16;

// Padded rows and a dense buffer are one class of layout, so a pair's routes share one kernel. A
// sample of one pair in seven still has every dtype as a source and as a target.
TEST_F(CopyTest, EveryPairOfDtypesAndPlaces) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const bool every_pair = std::getenv("OPZERO_TEST_EVERY_PAIR") != nullptr;
  size_t pair = 0;
  for (const aclDataType from : ref::kAllTypes) {
    const Array row = ref::Cat({ref::Extremes(from), ref::Random(from, {70})}, 0);
    const Array x = ref::Stack({row, ref::Flip(row, {0})}, 0);
    const Tensor src = In(x, kPaddedRows);
    for (const aclDataType to : ref::kAllTypes) {
      const Tensor dst = Out(ref::Cast(x, to), kPaddedRows);
      if (IsSampled(pair++, 7) || every_pair) {
        ExpectCopiesEverywhere(dst, src);
      } else {
        ExpectCopies(dst, kPageable, src, kPageable);
      }
    }
  }
}

TEST_F(CopyTest, EveryLayoutToEveryLayout) {
  const Array x = ref::Random(ACL_FLOAT, {19, 1, 21});
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16}) {
    for (const Layout from : kAllLayouts) {
      for (const Layout to : kAllLayouts) {
        ExpectCopiesEverywhere(Out(ref::Cast(x, dtype), to), In(x, from));
      }
    }
  }
}

TEST_F(CopyTest, TheSameDtypeKeepsEveryBit) {
  for (const aclDataType dtype : ref::kFloatTypes) {
    const Array x = ref::RandomBits(dtype, {3001});
    ExpectCopiesEverywhere(Out(x, kGapped), In(x, kReversed));
  }
}

TEST_F(CopyTest, RankEight) {
  const Array x = ref::Random(ACL_INT16, {2, 3, 2, 2, 3, 2, 2, 3});
  ExpectCopiesEverywhere(Out(x, kGapped), In(x, kPermuted));
}

TEST_F(CopyTest, TheSourceIsBroadcast) {
  for (const ref::Dims& shape : {ref::Dims{}, {21}, {19, 1}}) {
    const Array x = ref::Random(ACL_FLOAT, shape);
    const Array wide = ref::Cast(ref::Expand(x, {19, 21}), ACL_FLOAT16);
    ExpectCopiesEverywhere(Out(wide, kPaddedRows), In(x));
    ExpectCopiesEverywhere(Out(wide, kPaddedRows), In(x).Expanded({19, 21}));
  }
}

TEST_F(CopyTest, RankZeroAndEmpty) {
  const Array x = ref::Random(ACL_FLOAT, {});
  ExpectCopiesEverywhere(Out(x), In(x));
  ExpectCopiesEverywhere(Out(ref::Cast(x, ACL_FLOAT16)), In(x));
  ExpectCopiesEverywhere(Blank(ACL_FLOAT, {4}).View({0, 3}, {3, 1}), In(ref::Iota(ACL_INT8, {3})));
}

TEST_F(CopyTest, ABlockedTensorIsCopiedAsStored) {
  const Array stored = ref::Random(ACL_FLOAT16, {2, 1, 16, 16});
  const auto blocked = [](const Tensor& tensor) {
    return tensor.View({9, 20}, {20, 1})
        .WithFormat(ACL_FORMAT_FRACTAL_NZ)
        .WithStorageShape({2, 1, 16, 16});
  };
  const Placed src(blocked(In(stored)), kPageable);
  Placed dst(Out(stored), kDevice0);
  Succeed(opzCopy(dst.View(blocked(Out(stored))), src.get()));
  EXPECT_TRUE(dst.HasResult());
}

// Three chunks, so that the first pinned buffer is used again.
TEST_F(CopyTest, MoreThanTheStagingHolds) {
  const Array x = ref::RandomBits(ACL_COMPLEX128, {5, (kChunkElements / 2) - 1});
  const Tensor src = In(x, kPaddedRows);
  const Tensor dst = Out(x, kReversed);
  const Place other = StreamPlaces().back();
  ExpectCopies(dst, kDevice0, src, kPageable);
  ExpectCopies(dst, kPageable, src, other);
  ExpectCopies(dst, other, src, kDevice0);
}

TEST_F(CopyTest, AnOverlappingSourceIsReadAsItWas) {
  const Tensor all = In(ref::Random(ACL_FLOAT, {21, 21}));
  const auto expect = [&](const Tensor& dst, const Tensor& src) {
    ExpectCopiesWithin(dst.Becomes(src.values()), src);
  };
  expect(all, all);
  expect(all.View({400}, {1}, 1), all.View({400}, {1}));
  expect(all.View({400}, {1}), all.View({400}, {1}, 1));
  expect(all, all.View({21, 21}, {1, 21}));
  expect(all, all.View({21, 21}, {-21, -1}, 440));
  expect(all, all.View({21, 21}, {0, 1}, 30));
  expect(all.View({200}, {2}), all.View({200}, {2}, 1));
  ExpectCopiesWithin(all.WithDataType(ACL_INT32).Becomes(ref::Cast(all.values(), ACL_INT32)), all);
}

TEST_F(CopyTest, ALargeShiftInPlace) {
  const int64_t count = kChunkElements + 100;
  const Tensor all = In(ref::RandomBits(ACL_COMPLEX128, {count + 1}));
  const Tensor low = all.View({count}, {1});
  const Tensor high = all.View({count}, {1}, 1);
  ExpectCopiesWithin(high.Becomes(low.values()), low);
  ExpectCopiesWithin(low.Becomes(high.values()), high);
}

TEST_F(CopyTest, ALargeReversalInPlaceIsRefused) {
  const int64_t count = kChunkElements + 1;
  const Tensor all = In(ref::RandomBits(ACL_COMPLEX128, {count}));
  for (const Place place : Places()) {
    Placed memory(all, place);
    EXPECT_EQ(opzCopy(memory.get(), memory.View(all.View({count}, {-1}, count - 1))),
              ACLNN_ERR_PARAM_INVALID);
    EXPECT_TRUE(LastErrorMentions({"dst", "overlaps", "src"}));
    EXPECT_TRUE(memory.IsUntouched());
  }
}

TEST_F(CopyTest, BadArgumentsWriteNothing) {
  const Tensor blank = Blank(ACL_FLOAT, {4, 6});
  const Tensor x = In(ref::Random(ACL_FLOAT, {4, 6}));
  Placed dst(blank, kDevice0);
  Placed src(x, kPageable);
  const auto expect = [&](const aclTensor* to, const aclTensor* from, Mentions mentions,
                          aclnnStatus status = ACLNN_ERR_PARAM_INVALID) {
    for (const Form form : {kBlocking, kAsync}) {
      EXPECT_EQ(Copy(to, from, form), status);
      EXPECT_TRUE(LastErrorMentions({form == kAsync ? "opzCopyAsync" : "opzCopy"}));
      EXPECT_TRUE(LastErrorMentions(mentions));
    }
  };
  expect(nullptr, src.get(), {"dst", "null"});
  expect(dst.get(), nullptr, {"src", "null"});
  expect(dst.get(), src.View(x.View({6, 4}, {4, 1})), {"src", "[6, 4]", "[4, 6]"});
  expect(dst.View(blank.View({6}, {1})), src.get(), {"src", "[4, 6]", "[6]"});
  expect(dst.View(blank.View({4, 6}, {0, 1})), src.get(), {"dst", "stride 0"});
  expect(dst.View(blank.View({4, 6}, {7, 1})), src.get(), {"dst", "larger than its storage"});
  expect(dst.get(), src.View(x.View({4, 6}, {-6, 1})), {"src", "before its storage"});
  expect(dst.get(), src.View(x.WithDataType(ACL_INT4)), {"src", "dtype"},
         ACLNN_ERR_UNSUPPORTED_TYPE);
  expect(dst.get(), src.View(x.WithFormat(ACL_FORMAT_FRACTAL_NZ).WithStorageShape({1, 1, 4, 6})),
         {"src", "FRACTAL_NZ"});

  aclrtStream destroyed = Stream().get();
  EXPECT_EQ(opzCopyAsync(dst.get(), src.get(), destroyed), ACL_ERROR_RT_INVALID_HANDLE);
  Succeed(aclrtSynchronizeDevice());
  EXPECT_TRUE(dst.IsUntouched());

  Succeed(opzCopy(dst.get(), src.get()));
  EXPECT_TRUE(dst.Holds(blank.Becomes(x.values())));
}

}  // namespace
}  // namespace harness
