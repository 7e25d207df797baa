// Strides, offsets, alignment and aliasing, through the elementwise operators.
#include <cstdint>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using ViewsTest = DeviceTest;

TEST_F(ViewsTest, EveryLayoutOnEveryOperand) {
  const Array x = Random(ACL_FLOAT, {3, 1, 5, 19});
  const Array y = Random(ACL_FLOAT, {3, 1, 5, 19});
  const Array product = ref::Mul(x, y);
  constexpr size_t kCount = kAllLayouts.size();
  for (size_t i = 0; i < kCount * kCount * kCount; ++i) {
    if (!IsSampled(i, 29)) continue;
    ExpectRuns(OP(aclnnMul),
               {In(x, NthLayout(i)), In(y, NthLayout(i / kCount)),
                Out(product, NthLayout(i / kCount / kCount))},
               kOneLaunch);
  }
}

TEST_F(ViewsTest, LargeViews) {
  const Array x = Random(ACL_FLOAT, {67, 33, 71});
  const Array y = Random(ACL_FLOAT, {67, 33, 71});
  const Array product = ref::Mul(x, y);
  ExpectRuns(OP(aclnnMul), {In(x, kPermuted), In(y, kPaddedRows), Out(product, kShifted)},
             kOneLaunch);
  ExpectRuns(OP(aclnnMul), {In(x, kGapped), In(y, kReversed), Out(product, kPermuted)}, kOneLaunch);
}

TEST_F(ViewsTest, Broadcasting) {
  const std::vector<std::pair<Dims, Dims>> shapes = {
      {{37, 67}, {67}},    {{37, 67}, {37, 1}},       {{37, 1}, {1, 67}},
      {{1}, {37, 67}},     {{1031, 3}, {3}},          {{3, 1031}, {3, 1}},
      {{5, 1, 7}, {4, 1}}, {{2, 3, 5, 7}, {3, 1, 1}}, {{1, 1, 1}, {1, 1, 1, 1}}};
  for (const auto& [x_shape, y_shape] : shapes) {
    const Array x = Random(ACL_FLOAT, x_shape);
    const Array y = Random(ACL_FLOAT, y_shape);
    ExpectRuns(OP(aclnnMul), {x, y, Out(ref::Mul(x, y))}, kOneLaunch);
  }
}

TEST_F(ViewsTest, MisalignedOperandsAfterAlignedOnes) {
  const Tensor storage = In(Iota(ACL_FLOAT16, {80}));
  const auto by_offset = [&](int64_t offset) { return storage.View({67}, {1}, offset); };
  const auto by_pointer = [](int64_t offset) {
    return In(Iota(ACL_FLOAT16, {67}, offset), offset == 0 ? kDense : kShifted);
  };
  for (const auto& [a, b] : {std::pair(0, 0), {1, 0}, {0, 3}, {1, 3}}) {
    Array sum(ACL_FLOAT16, {67});
    for (int64_t i = 0; i < sum.size(); ++i) sum.Set(i, 2 * i + a + b);
    for (const int64_t offset : {0, 1}) {
      const Tensor out = Blank(ACL_FLOAT16, {80}).View({67}, {1}, offset).Becomes(sum);
      ExpectRuns(OP(aclnnAdd), {by_offset(a), by_offset(b), 1, out}, kOneLaunch);
    }
    ExpectRuns(OP(aclnnAdd), {by_pointer(a), by_pointer(b), 1, Out(sum)}, kOneLaunch);
    ExpectRuns(OP(aclnnAdd), {by_pointer(a), by_pointer(b), 1, Out(sum, kShifted)}, kOneLaunch);
  }
}

TEST_F(ViewsTest, AnInputIsReadAsItWasBeforeTheCall) {
  const Tensor line = In(Iota(ACL_INT32, {100001}));
  const Tensor front = line.View({100000}, {1}, 0);
  const Tensor back = line.View({100000}, {1}, 1);
  ExpectRuns(OP(aclnnInplaceCopy), {back.Becomes(Iota(ACL_INT32, {100000}, 0)), front});
  ExpectRuns(OP(aclnnInplaceCopy), {front.Becomes(Iota(ACL_INT32, {100000}, 1)), back});
  const Tensor backwards = line.View({100001}, {-1}, 100000);
  ExpectRuns(OP(aclnnInplaceCopy), {line.Becomes(backwards.values()), backwards});

  const Tensor square = In(Iota(ACL_FLOAT, {3, 3}));
  const Array symmetric(ACL_FLOAT, {3, 3}, {0, 4, 8, 4, 8, 12, 8, 12, 16});
  ExpectRuns(OP(aclnnInplaceAdd), {square.Becomes(symmetric), square.View({3, 3}, {1, 3}), 1});

  const Tensor six = In(Iota(ACL_FLOAT, {6}));
  ExpectRuns(OP(aclnnInplaceCopy),
             {six.View({3}, {2}, 0).Becomes(Vector(ACL_FLOAT, {1, 3, 5})), six.View({3}, {2}, 1)});
}

TEST_F(ViewsTest, AnOutputOverlapsABroadcastOrNarrowerInput) {
  const Tensor matrix = In(Random(ACL_FLOAT, {257, 67}));
  const Tensor first_row = matrix.View({67}, {1});
  ExpectRuns(OP(aclnnInplaceAdd),
             {matrix.Becomes(ref::Add(matrix.values(), first_row.values())), first_row, 1});
  // The same address, shape and strides, but elements of half the size.
  const Tensor wide = In(Random(ACL_INT32, {4099}));
  const Tensor narrow = wide.WithDataType(ACL_INT16);
  ExpectRuns(OP(aclnnInplaceCopy), {wide.Becomes(ref::Cast(narrow.values(), ACL_INT32)), narrow});
}

TEST_F(ViewsTest, APlanForDisjointOperandsIsNotReusedForOverlappingOnes) {
  const Tensor line = In(Iota(ACL_INT32, {10000}));
  for (const int64_t distance : {5000, 1, 0, 4999, 5000}) {
    const Tensor src = line.View({5000}, {1});
    ExpectRuns(OP(aclnnInplaceCopy), {line.View({5000}, {1}, distance).Becomes(src.values()), src});
  }
}

TEST_F(ViewsTest, AnOutputMustNotRepeatAnElement) {
  const Tensor zeros = In(Array(ACL_FLOAT, {3}));
  const Array y = Vector(ACL_FLOAT, {1, 2, 3});
  ExpectRefused(OP(aclnnInplaceAdd), {zeros.View({3}, {0}), y, 1}, {"x", "0"});
  ExpectRefused(OP(aclnnMul), {y, y, zeros.View({3}, {0})}, {"out", "0"});
  ExpectRuns(OP(aclnnInplaceAdd), {zeros.View({1, 3}, {0, 1}).Becomes(y), y, 1});
}

TEST_F(ViewsTest, NegativeStrides) {
  const Tensor storage = In(Iota(ACL_FLOAT, {6}));
  const Array y = Vector(ACL_FLOAT, {1, 10, 100});
  const Tensor out = Out(Array(ACL_FLOAT, {2, 3}, {5, 40, 300, 2, 10, 0}));
  ExpectRuns(OP(aclnnMul), {storage.View({2, 3}, {-3, -1}, 5), y, out});
  ExpectRefused(OP(aclnnMul), {storage.View({2, 3}, {-3, -1}, 4), y, out}, {"x", "4"});
  ExpectRefused(OP(aclnnMul), {y, y, storage.View({3}, {-1}, 1)}, {"out", "1"});
}

TEST_F(ViewsTest, NoWorkspaceWhateverTheStridesAndDtypes) {
  const Array x = Random(ACL_FLOAT, {5, 33, 17});
  const Array half = Random(ACL_FLOAT16, {33, 17});
  const Array positions = RandomWhole(ACL_INT32, {5, 1, 1}, 0, 4096);
  ExpectRuns(OP(aclnnMul),
             {In(positions, kGapped), In(x, kPermuted), Out(ref::Mul(positions, x), kGapped)},
             kNoWorkspace);
  ExpectRuns(OP(aclnnInplaceAdd), {InOut(x, ref::Add(x, half), kGapped), In(half, kPermuted), 1.0F},
             kNoWorkspace);
  ExpectRuns(OP(aclnnInplaceCopy), {Out(ref::Cast(x, ACL_FLOAT16), kPermuted), In(x, kGapped)},
             kNoWorkspace);
}

TEST_F(ViewsTest, NoWorkspaceForDisjointPartsOfOneBuffer) {
  const Tensor matrix = In(Random(ACL_FLOAT, {9, 64}));
  const Tensor left = matrix.View({9, 32}, {64, 1});
  const Tensor even = matrix.View({9, 32}, {64, 2});
  ExpectRuns(OP(aclnnInplaceCopy), {matrix.View({9, 32}, {64, 1}, 32).Becomes(left.values()), left},
             kNoWorkspace);
  ExpectRuns(OP(aclnnInplaceCopy), {matrix.View({9, 32}, {64, 2}, 1).Becomes(even.values()), even},
             kNoWorkspace);
}

TEST_F(ViewsTest, TheStorageShapeMayLeaveOutTheOffset) {
  const Array x = Random(ACL_FLOAT, {4, 5});
  ExpectRuns(OP(aclnnMuls), {In(x, kOffset).WithStorageShape({20}), 2,
                             Out(ref::Muls(x, 2), kOffset).WithStorageShape({20})});
}

TEST_F(ViewsTest, DiagonalsAndRankEight) {
  const Tensor diagonal = In(Random(ACL_FLOAT, {3, 9, 9})).View({3, 9}, {81, 10});
  const Tensor target = Blank(ACL_FLOAT, {3, 9, 9}).View({3, 9}, {81, 10});
  ExpectRuns(OP(aclnnMuls), {diagonal, 2, target.Becomes(ref::Muls(diagonal.values(), 2))},
             kOneLaunch);

  const Array x = Random(ACL_FLOAT, {2, 3, 2, 3, 2, 3, 2, 3});
  const Array tile = Random(ACL_FLOAT, {1, 3, 1, 3, 1, 3, 1, 3});
  ExpectRuns(OP(aclnnMul), {In(x, kPermuted), tile, Out(ref::Mul(x, tile), kGapped)}, kOneLaunch);
  ExpectRuns(OP(aclnnMul), {x, In(tile).Expanded(x.shape()), Out(ref::Mul(x, tile))}, kOneLaunch);
}

TEST_F(ViewsTest, AnInputsAxesMayInterleave) {
  const Tensor windows = In(Random(ACL_FLOAT, {40})).View({30, 11}, {1, 1});
  ExpectRuns(OP(aclnnMuls), {windows, 2, Out(ref::Muls(windows.values(), 2))}, kOneLaunch);
}

TEST_F(ViewsTest, TheStrideOfALengthOneAxisMeansNothing) {
  const Array x = Random(ACL_FLOAT, {1, 1, 1, 1, 7, 1, 5, 1});
  const Array y = Random(ACL_FLOAT, {3, 1, 1, 1, 1, 1, 5, 1});
  ExpectRuns(OP(aclnnMul), {In(x, kJunk), In(y, kJunk), Out(ref::Mul(x, y), kJunk)}, kOneLaunch);
  const Tensor in_place = InOut(x, ref::Mul(x, x), kJunk);
  const Tensor same = in_place.View(x.shape(), {1, 2, 3, 4, 5, 6, 1, 8});
  ExpectRuns(OP(aclnnMul), {same, same, in_place}, kOneLaunch);
}

TEST_F(ViewsTest, PointersAreAlignedOnlyToTheElement) {
  for (const aclDataType dtype : ref::kTypeOfEachSize) {
    const Array x = Random(dtype, {1031});
    ExpectRuns(OP(aclnnMul), {In(x, kShifted), x, Out(ref::Mul(x, x))}, kOneLaunch);
    ExpectRuns(OP(aclnnMul), {x, x, Out(ref::Mul(x, x), kShifted)}, kOneLaunch);
  }
}

TEST_F(ViewsTest, AnInputIsAlsoTheOutput) {
  const Array x = Random(ACL_FLOAT, {33, 67});
  const Array y = Random(ACL_FLOAT, {33, 67});
  for (const Layout layout : {kDense, kPermuted, kGapped}) {
    const Tensor shared = In(x, layout);
    ExpectRuns(OP(aclnnMul), {shared, y, shared.Becomes(ref::Mul(x, y))}, kOneLaunch);
    ExpectRuns(OP(aclnnSub), {y, shared, 2, shared.Becomes(ref::Sub(y, x, 2))}, kOneLaunch);
    ExpectRuns(OP(aclnnMul), {shared, shared, shared.Becomes(ref::Mul(x, x))}, kOneLaunch);
  }
}

TEST_F(ViewsTest, AnOutputMayHaveOtherLengthOneAxes) {
  const Array x = Random(ACL_FLOAT, {4, 1, 5});
  for (const Dims& shape : {Dims{4, 5}, Dims{1, 4, 5, 1}}) {
    ExpectRuns(OP(aclnnMuls), {x, 2, Out(ref::Muls(x, 2).Reshaped(shape), kGapped)}, kOneLaunch);
  }
}

TEST_F(ViewsTest, PlainFormatLabelsChangeNothing) {
  const Array x = Random(ACL_FLOAT, {2, 3, 4, 5});
  ExpectRuns(OP(aclnnMul), {In(x).WithFormat(ACL_FORMAT_NCHW), x,
                            Out(ref::Mul(x, x)).WithFormat(ACL_FORMAT_NCHW)});
  const Array y = Random(ACL_FLOAT, {2, 3, 4});
  ExpectRuns(OP(aclnnMul),
             {In(y).WithFormat(ACL_FORMAT_NCL), y, Out(ref::Mul(y, y)).WithFormat(ACL_FORMAT_NCL)});
}

TEST_F(ViewsTest, AViewThatOverflowsIsRefused) {
  const Tensor one = In(Iota(ACL_FLOAT, {1}));
  const Tensor out = Blank(ACL_FLOAT, {3});
  ExpectRefused(OP(aclnnMuls), {one.View({3}, {INT64_MAX}), 2, out}, {"x", "9223372036854775807"});
  // The count of elements fits, but that of bytes does not.
  ExpectRefused(OP(aclnnMuls), {one.View({3}, {int64_t{1} << 61}), 2, out},
                {"x", "2305843009213693952"});
  ExpectRefused(OP(aclnnMuls), {one.View({3}, {0}, INT64_MAX), 2, out},
                {"x", "9223372036854775807"});
  const int64_t huge = int64_t{1} << 32;
  ExpectRefused(OP(aclnnMul), {one.View({huge, 1}, {0, 0}), one.View({huge}, {0}), out},
                {"[4294967296, 4294967296]"});
}

TEST_F(ViewsTest, ATensorWithElementsNeedsData) {
  const Array x = Iota(ACL_FLOAT, {3});
  const Tensor no_data = Blank(ACL_FLOAT, {0}).View({3}, {1}).WithStorageShape({3});
  ExpectRefused(OP(aclnnMul), {x, no_data, Blank(ACL_FLOAT, {3})}, {"y", "null"});
  ExpectRefused(OP(aclnnMul), {x, x, no_data}, {"out", "null"});
}

TEST_F(ViewsTest, DtypesThatOnlyDescriptorsCarryAreRefused) {
  const Tensor x = In(Iota(ACL_FLOAT, {4}));
  const Tensor out = Blank(ACL_FLOAT, {4});
  ExpectTypeRefused(OP(aclnnMul), {x, x.WithDataType(ACL_INT4), out}, {"y", "int4"});
  ExpectTypeRefused(OP(aclnnMul), {x.WithDataType(ACL_STRING), x, out}, {"x", "string"});
  ExpectTypeRefused(OP(aclnnMul), {x, x, out.WithDataType(ACL_COMPLEX32)}, {"out", "complex32"});
}

}  // namespace
}  // namespace harness
