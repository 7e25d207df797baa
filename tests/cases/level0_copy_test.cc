// Level-0 copies, casts and view queries.
#include <string>

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/contiguous.h"
#include "level0/muls.h"
#include "level0/tensor_move.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0CopyTest = DeviceTest;
using Level0ViewTest = ComputingTest;
using op::DataType;

Tensor Transposed() { return In(Iota(ACL_FLOAT, {6})).View({3, 2}, {1, 3}); }
Array TransposedValues() { return {ACL_FLOAT, {3, 2}, {0, 3, 1, 4, 2, 5}}; }

TEST_F(Level0CopyTest, Contiguous) {
  ExpectResult(L0(l0op::Contiguous(t[0], e)), {Transposed()}, TransposedValues(), kOneLaunch);
  // A copy: writing to it leaves the input alone.
  ExpectWrites(L0(l0op::ViewCopy(t[1], l0op::Contiguous(t[0], e), e)),
               {Transposed(), Array(ACL_FLOAT, {3, 2})});
}

TEST_F(Level0ViewTest, WhatNeedsNoWorkIsReturnedItself) {
  const Array x = Iota(ACL_FLOAT, {2, 1, 3});
  Inspect({In(x, kOffset), In(x, kJunk), In(Array(ACL_FLOAT, {0, 3}), kGapped), In(x, kPermuted)},
          [](Operands t, aclOpExecutor* e) {
            for (const aclTensor* dense : t.first(3)) EXPECT_EQ(l0op::Contiguous(dense, e), dense);
            EXPECT_EQ(ToDims(l0op::Contiguous(t[3], e)->strides()), (Dims{3, 3, 1}));
            EXPECT_EQ(l0op::Cast(t[3], DataType::kFloat32, e), t[3]);
            EXPECT_EQ(l0op::ViewCopy(t[0], t[3], e), t[3]);
            EXPECT_EQ(l0op::TensorMove(t[3], t[0], e), t[0]);
          });
}

TEST_F(Level0CopyTest, ViewCopy) {
  const Body copy = L0(l0op::ViewCopy(t[0], t[1], e));
  const Array x = Vector(ACL_FLOAT, {7, 8});
  const Tensor zeros = In(Array(ACL_FLOAT, {5}));
  ExpectWrites(copy,
               {x, zeros.View({2}, {2}, 1), zeros.Becomes(Vector(ACL_FLOAT, {0, 7, 0, 8, 0}))},
               kOneLaunch);
  const Tensor same = Transposed();
  ExpectWrites(copy, {same, same}, kNoLaunch);
  const Tensor line = In(Iota(ACL_FLOAT, {5}));
  ExpectWrites(copy, {line.View({4}, {1}), line.View({4}, {1}, 1).Becomes(Iota(ACL_FLOAT, {4}))});
  ExpectError(copy, {x, Blank(ACL_FLOAT, {3, 2})}, {"ViewCopy", "y", "[3, 2]", "[2]"});
  ExpectError(copy, {x, Blank(ACL_FLOAT, {1, 2})}, {"ViewCopy", "y", "[1, 2]", "[2]"});
  ExpectError(copy, {x, Blank(ACL_DOUBLE, {2})}, {"ViewCopy", "y", "float64", "float32"});
  ExpectError(copy, {x, zeros.View({2}, {0})}, {"ViewCopy", "y", "stride 0"});
}

TEST_F(Level0CopyTest, TensorMove) {
  const Body move = L0(l0op::TensorMove(t[0], t[1], e));
  ExpectWrites(move, {Transposed(), Out(TransposedValues().Reshaped({2, 3}), kOffset)}, kOneLaunch);
  ExpectError(move, {Transposed(), Blank(ACL_FLOAT, {6}, kGapped)}, {"TensorMove", "y", "[2]"});
  ExpectError(move, {Transposed(), Blank(ACL_FLOAT, {7})}, {"TensorMove", "y", "7"});
  ExpectError(move, {Transposed(), Blank(ACL_INT32, {6})}, {"TensorMove", "y", "int32"});
}

// "shape/strides+offset flags", or "false" followed by the same for a parameter that was not reset.
std::string Describe(bool regular, const l0op::ContiguousParam& param) {
  std::string text = ref::ToString(ToDims(param.shape)) + "/" +
                     ref::ToString(ToDims(param.strides)) + "+" + std::to_string(param.offset) +
                     (param.permuted ? " permuted" : "") + (param.gapped ? " gapped" : "") +
                     (param.broadcast ? " broadcast" : "");
  if (regular) return text;
  return text == "[]/[]+0" ? "false" : "false " + text;
}

l0op::ContiguousParam Stale() { return {{9}, {9}, 9, true, true, true}; }

std::string AsSource(const op::Shape& shape, const op::Strides& strides, int64_t offset = 0,
                     int64_t storage = 24) {
  l0op::ContiguousParam param = Stale();
  const bool regular = l0op::CanOptimizeContiguous(shape, strides, offset, storage, param);
  return Describe(regular, param);
}

std::string AsDestination(const op::Shape& shape, const op::Strides& strides, int64_t offset = 0) {
  l0op::ContiguousParam param = Stale();
  const bool regular = l0op::CanOptimizeView(shape, strides, offset, param);
  return Describe(regular, param);
}

TEST_F(Level0ViewTest, CanOptimizeContiguousDescribesARegularView) {
  EXPECT_EQ(AsSource({2, 3, 4}, {12, 4, 1}), "[24]/[1]+0");
  EXPECT_EQ(AsSource({4, 2, 3}, {1, 12, 4}), "[4, 6]/[1, 4]+0 permuted");
  EXPECT_EQ(AsSource({3, 2}, {4, 1}), "[3, 2]/[4, 1]+0 gapped");
  EXPECT_EQ(AsSource({2, 3}, {0, 1}), "[2, 3]/[0, 1]+0 broadcast");
  EXPECT_EQ(AsSource({2, 5, 3}, {0, 0, 1}), "[10, 3]/[0, 1]+0 broadcast");
  EXPECT_EQ(AsSource({2, 7, 3}, {1, 0, 4}, 2), "[2, 7, 3]/[1, 0, 4]+2 permuted gapped broadcast");
  EXPECT_EQ(AsSource({2, 1, 3}, {3, 999, 1}, 18), "[6]/[1]+18");
  EXPECT_EQ(AsSource({1, 1}, {5, 7}, 23), "[1]/[1]+23");
  EXPECT_EQ(AsSource({}, {}), "[1]/[1]+0");
  EXPECT_EQ(AsSource({2, 0}, {0, 7}, 99), "[0]/[1]+99");
}

TEST_F(Level0ViewTest, CanOptimizeContiguousRejectsAnyOtherWithoutAMessage) {
  const std::string message = aclGetRecentErrMsg();
  EXPECT_EQ(AsSource({3, 2}, {1, 1}), "false");
  EXPECT_EQ(AsSource({3, 2}, {2, 3}), "false");
  EXPECT_EQ(AsSource({6}, {1}, 19), "false");
  EXPECT_EQ(AsSource({}, {}, 24), "false");
  EXPECT_EQ(AsSource({2, 3}, {1}), "false");
  EXPECT_EQ(AsSource({-2}, {1}), "false");
  EXPECT_EQ(AsSource({2}, {-1}, 1), "false");
  EXPECT_EQ(AsSource({1}, {-1}), "false");
  EXPECT_EQ(AsSource({2}, {1}, -1), "false");
  EXPECT_EQ(AsSource({0}, {1}, 0, -1), "false");
  EXPECT_EQ(AsSource({5}, {int64_t{1} << 62}, 0, INT64_MAX), "false");
  EXPECT_EQ(AsSource({2}, {1}, INT64_MAX, INT64_MAX), "false");
  EXPECT_EQ(aclGetRecentErrMsg(), message);
}

TEST_F(Level0ViewTest, CanOptimizeViewHasNoBoundAndNoBroadcast) {
  EXPECT_EQ(AsDestination({3, 2}, {1, 400}, 1000), "[3, 2]/[1, 400]+1000 permuted gapped");
  EXPECT_EQ(AsDestination({1, 3}, {0, 1}), "[3]/[1]+0");
  EXPECT_EQ(AsDestination({2, 3}, {0, 1}), "false");
  EXPECT_EQ(AsDestination({3, 2}, {1, 1}), "false");
}

TEST_F(Level0CopyTest, PickViewAsContiguous) {
  const Body pick = L0(l0op::PickViewAsContiguous(t[0], e));
  ExpectResult(pick, {Transposed()}, Iota(ACL_FLOAT, {2, 3}));
  // A view: writing to it writes the input.
  ExpectWrites(
      L0(l0op::ViewCopy(t[1], pick(t, e), e)),
      {Blank(ACL_FLOAT, {3, 2}, kPermuted).Becomes(TransposedValues()), Iota(ACL_FLOAT, {2, 3})});
  const Tensor storage = In(Iota(ACL_FLOAT, {12}));
  for (const Dims& strides : {Dims{4, 1}, Dims{0, 1}, Dims{1, 1}}) {
    ExpectError(pick, {storage.View({3, 2}, strides)},
                {"PickViewAsContiguous", "x", ref::ToString(strides)});
  }
}

TEST_F(Level0CopyTest, ReViewToOut) {
  const Body review = L0(l0op::ReViewToOut(t[0], t[1], e));
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor y = Blank(ACL_INT8, {3, 2}, kPermuted);
  ExpectResult(review, {In(x, kOffset), y}, TransposedValues());
  ExpectError(review, {In(x, kPermuted), y}, {"ReViewToOut", "x", "[1, 2]"});
  ExpectError(review, {Iota(ACL_FLOAT, {7}), y}, {"ReViewToOut", "7"});
  ExpectError(review, {x, Blank(ACL_FLOAT, {6}, kGapped)}, {"ReViewToOut", "y", "[2]"});
}

TEST_F(Level0CopyTest, AnElementwiseOpBetweenTheTwoViews) {
  const Array x = Random(ACL_FLOAT, {5, 7, 3});
  ExpectWrites(
      L0(l0op::ViewCopy(
          l0op::ReViewToOut(l0op::Muls(l0op::PickViewAsContiguous(t[0], e), 2, e), t[1], e), t[1],
          e)),
      {In(x, kPermuted), Out(ref::Muls(x, 2), kPermuted)}, kOneLaunch);
}

TEST_F(Level0ViewTest, TheDescriptorsOfTheTwoViews) {
  const Array x = Iota(ACL_FLOAT, {2, 3, 4, 5});
  Inspect({Transposed(), In(x, kPermuted).WithFormat(ACL_FORMAT_NHWC),
           In(ref::Cast(x, ACL_INT8), kOffset)},
          [](Operands t, aclOpExecutor* e) {
            const aclTensor* picked = l0op::PickViewAsContiguous(t[0], e);
            EXPECT_EQ(ToDims(picked->shape()), (Dims{2, 3}));
            EXPECT_EQ(ToDims(picked->strides()), (Dims{3, 1}));
            EXPECT_EQ(l0op::PickViewAsContiguous(t[1], e)->format(), op::Format::kND);
            const aclTensor* reviewed = l0op::ReViewToOut(t[2], t[1], e);
            EXPECT_EQ(ToDims(reviewed->strides()), (Dims{1, 2, 6, 24}));
            EXPECT_EQ(reviewed->format(), op::Format::kNHWC);
            EXPECT_EQ(reviewed->dtype(), DataType::kInt8);
            EXPECT_EQ(reviewed->offset(), 3);
          });
}

TEST_F(Level0CopyTest, BothCasts) {
  for (const auto cast : {l0op::Cast, l0op::CastOnlyForConvBackward}) {
    ExpectResult(L0(cast(t[0], DataType::kInt32, e)), {Vector(ACL_FLOAT, {-1.7, 2.5})},
                 Vector(ACL_INT32, {-1, 2}));
    ExpectResult(L0(cast(t[0], DataType::kUInt8, e)), {Vector(ACL_INT32, {300})},
                 Vector(ACL_UINT8, {44}));
    // By way of float32 this is a tie, which rounds down.
    ExpectResult(L0(cast(t[0], DataType::kFloat16, e)), {Vector(ACL_DOUBLE, {2049 + 0x1p-20})},
                 Vector(ACL_FLOAT16, {2048}));
    const Array complexes = Vector(ACL_COMPLEX64, {ref::Complex(0, 1), ref::Complex(-2.5, 3), 0});
    ExpectResult(L0(cast(t[0], DataType::kBool, e)), {complexes}, Vector(ACL_BOOL, {1, 1, 0}));
    ExpectResult(L0(cast(t[0], DataType::kFloat32, e)), {complexes},
                 Vector(ACL_FLOAT, {0, -2.5, 0}));
    ExpectError(L0(cast(t[0], DataType::kInt4, e)), {complexes}, {"dstDtype", "int4"});
  }
}

}  // namespace
}  // namespace harness
