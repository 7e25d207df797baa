// Add, Sub, Mul, Maximum, Minimum and their scalar forms: values, dtypes and promotion.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ArithmeticTest = DeviceTest;

// Longer than any vector, and a multiple of none.
constexpr int64_t kOddLength = 131;

Value AlphaFor(aclDataType dtype) {
  if (dtype == ACL_BOOL) return true;
  return ref::KindOf(dtype) == ref::Kind::kInteger ? Value(3) : Value(-0.3);
}

TEST_F(ArithmeticTest, AddAndMulInEveryDtype) {
  for (const aclDataType dtype : ref::kAllTypes) {
    const Array x = Random(dtype, {kOddLength});
    const Array y = Random(dtype, {kOddLength});
    const Value alpha = AlphaFor(dtype);
    ExpectRuns(OP(aclnnAdd), {x, y, alpha, Out(ref::Add(x, y, alpha))}, kOneLaunch);
    ExpectRuns(OP(aclnnMul), {x, y, Out(ref::Mul(x, y))}, kOneLaunch);
  }
}

TEST_F(ArithmeticTest, SubAndScalarFormsInEveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    const aclDataType dtype = ref::kAllTypes[i];
    const Array x = Random(dtype, {kOddLength});
    const Array y = Random(dtype, {kOddLength});
    const Value alpha = AlphaFor(dtype);
    if (IsSampled(i, 3)) {
      ExpectRuns(OP(aclnnAdds), {x, alpha, alpha, Out(ref::Adds(x, alpha, alpha))}, kOneLaunch);
    }
    if (IsSampled(i + 1, 3)) {
      ExpectRuns(OP(aclnnMuls), {x, alpha, Out(ref::Muls(x, alpha))}, kOneLaunch);
      ExpectRuns(OP(aclnnInplaceAdd), {InOut(x, ref::Add(x, y, alpha)), y, alpha}, kOneLaunch);
    }
    if (IsSampled(i + 2, 3) && dtype != ACL_BOOL) {
      ExpectRuns(OP(aclnnSub), {x, y, alpha, Out(ref::Sub(x, y, alpha))}, kOneLaunch);
    }
  }
}

// A column against a row gives every pair of extreme values.
TEST_F(ArithmeticTest, EveryPairOfExtremeValues) {
  for (size_t i = 0; i < ref::kRealTypes.size(); ++i) {
    const Array y = ref::Extremes(ref::kRealTypes[i]);
    const Array x = y.Reshaped({y.size(), 1});
    ExpectRuns(OP(aclnnMaximum), {x, y, Out(ref::Maximum(x, y))}, kOneLaunch);
    if (IsSampled(i, 2)) ExpectRuns(OP(aclnnMinimum), {x, y, Out(ref::Minimum(x, y))}, kOneLaunch);
    if (IsSampled(i, 3)) ExpectRuns(OP(aclnnAdd), {x, y, 1, Out(ref::Add(x, y))});
    if (IsSampled(i + 2, 3)) ExpectRuns(OP(aclnnMul), {x, y, Out(ref::Mul(x, y))});
  }
}

TEST_F(ArithmeticTest, EveryLengthAroundAVectorOrABlock) {
  for (const aclDataType dtype : {ACL_INT8, ACL_FLOAT16, ACL_FLOAT}) {
    for (const int64_t length :
         {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 255, 257, 1023, 1024, 1025, 4099}) {
      const Array x = Random(dtype, {length});
      const Array y = Random(dtype, {length});
      ExpectRuns(OP(aclnnAdd), {x, y, 3, Out(ref::Add(x, y, 3))}, kOneLaunch);
    }
  }
}

TEST_F(ArithmeticTest, ManyBlocksAndThreads) {
  const Array x = Random(ACL_FLOAT, {601, 503});
  const Array y = Random(ACL_FLOAT, {601, 503});
  const Array row = Random(ACL_FLOAT, {503});
  ExpectRuns(OP(aclnnAdd), {x, y, 0.7, Out(ref::Add(x, y, 0.7))}, kOneLaunch);
  ExpectRuns(OP(aclnnMul), {x, row, Out(ref::Mul(x, row))}, kOneLaunch);
}

TEST_F(ArithmeticTest, MixedTransposedAddIntoAStridedOutputIsOneLaunch) {
  for (const Dims& shape : {Dims{5, 3}, Dims{67, 131}, Dims{421, 389}}) {
    const Array x = Random(ACL_FLOAT16, shape);
    const Array y = Random(ACL_FLOAT, shape);
    ExpectRuns(OP(aclnnAdd), {In(x, kPermuted), y, 2, Out(ref::Add(x, y, 2), kGapped)}, kOneLaunch);
  }
}

struct Promotion {
  aclDataType x;
  aclDataType y;
  aclDataType result;
};

// The results are PyTorch's, so these tables check the reference's rules too.
TEST_F(ArithmeticTest, TensorsPromote) {
  const std::vector<Promotion> promotions = {{ACL_BOOL, ACL_INT8, ACL_INT8},
                                             {ACL_UINT8, ACL_INT8, ACL_INT16},
                                             {ACL_INT16, ACL_UINT8, ACL_INT16},
                                             {ACL_INT32, ACL_INT64, ACL_INT64},
                                             {ACL_INT16, ACL_FLOAT16, ACL_FLOAT16},
                                             {ACL_BF16, ACL_INT64, ACL_BF16},
                                             {ACL_INT32, ACL_FLOAT, ACL_FLOAT},
                                             {ACL_FLOAT16, ACL_BF16, ACL_FLOAT},
                                             {ACL_FLOAT, ACL_DOUBLE, ACL_DOUBLE},
                                             {ACL_UINT32, ACL_FLOAT, ACL_FLOAT},
                                             {ACL_FLOAT, ACL_COMPLEX64, ACL_COMPLEX64},
                                             {ACL_COMPLEX64, ACL_DOUBLE, ACL_COMPLEX128}};
  for (const Promotion& types : promotions) {
    const Array x = Random(types.x, {kOddLength});
    const Array y = Random(types.y, {kOddLength});
    ASSERT_EQ(ref::ResultType(x, y), types.result);
    ExpectRuns(OP(aclnnAdd), {x, y, 3, Out(ref::Add(x, y, 3))}, kOneLaunch);
  }
}

TEST_F(ArithmeticTest, ARankZeroTensorCountsOnlyIfOfAHigherKind) {
  const std::vector<Promotion> promotions = {{ACL_INT8, ACL_INT64, ACL_INT8},
                                             {ACL_FLOAT16, ACL_DOUBLE, ACL_FLOAT16},
                                             {ACL_INT32, ACL_DOUBLE, ACL_DOUBLE},
                                             {ACL_BOOL, ACL_INT16, ACL_INT16},
                                             {ACL_FLOAT, ACL_COMPLEX128, ACL_COMPLEX64}};
  for (const Promotion& types : promotions) {
    const Array x = Random(types.x, {kOddLength});
    const Array y(types.y, {}, {ref::Complex(37, 5)});
    ASSERT_EQ(ref::ResultType(x, y), types.result);
    ExpectRuns(OP(aclnnMul), {x, y, Out(ref::Mul(x, y))}, kOneLaunch);
  }
  // 100 * 3 wraps in int8, which only a wider output can show; two of rank 0 promote as usual.
  const Array three(ACL_INT64, {}, {3});
  ExpectRuns(OP(aclnnMul), {three, Vector(ACL_INT8, {100}), Out(Vector(ACL_INT64, {44}))});
  ExpectRuns(OP(aclnnMul), {three, Array(ACL_INT8, {}, {100}), Out(Array(ACL_INT64, {}, {300}))});
}

TEST_F(ArithmeticTest, AScalarCountsOnlyIfOfAHigherKind) {
  const Array small = Vector(ACL_INT8, {100, -7});
  ExpectRuns(OP(aclnnMuls), {small, 3, Out(Vector(ACL_INT8, {44, -21}))});
  ExpectRuns(OP(aclnnMuls), {small, 0.5, Out(Vector(ACL_FLOAT, {50, -3.5}))});
  ExpectRuns(OP(aclnnAdds), {Vector(ACL_BOOL, {1, 0}), 2, 1, Out(Vector(ACL_INT64, {3, 2}))});
  ExpectRuns(OP(aclnnMuls), {Vector(ACL_FLOAT, {2}), ref::Complex(1, -3),
                             Out(Vector(ACL_COMPLEX64, {ref::Complex(2, -6)}))});
}

TEST_F(ArithmeticTest, AScalarMayHaveAnyDtype) {
  const Array x = Vector(ACL_COMPLEX128, {ref::Complex(1, 2)});
  for (const aclDataType dtype : ref::kAllTypes) {
    const Value scalar = Random(dtype, {}).Get(0);
    ExpectRuns(OP(aclnnAdds), {x, scalar, 2, Out(ref::Adds(x, scalar, 2))});
  }
}

TEST_F(ArithmeticTest, AResultIsRoundedBeforeItIsCastToTheOutput) {
  const Array x = Vector(ACL_FLOAT16, {260, 47});
  ExpectRuns(OP(aclnnMul), {x, x, Out(Vector(ACL_FLOAT, {kInf, 2208}))}, kOneLaunch);
  const Array wide = Random(ACL_FLOAT, {kOddLength});
  ExpectRuns(OP(aclnnMul), {wide, wide, Out(ref::Mul(wide, wide, ACL_BF16))}, kOneLaunch);
  const Array ints = Random(ACL_INT32, {kOddLength});
  ExpectRuns(OP(aclnnMul), {ints, ints, Out(ref::Mul(ints, ints, ACL_DOUBLE))}, kOneLaunch);
  ExpectRuns(OP(aclnnMul), {ints, ints, Out(ref::Mul(ints, ints, ACL_UINT8))}, kOneLaunch);
}

TEST_F(ArithmeticTest, MixedInputsComputeInAWiderFloatOutput) {
  ExpectRuns(OP(aclnnMul),
             {Vector(ACL_INT8, {127, -47}), Vector(ACL_FLOAT16, {1024, 47}),
              Out(Vector(ACL_FLOAT, {130048, -2209}))},
             kOneLaunch);
  const Array x = Random(ACL_INT32, {kOddLength});
  const Array y = Random(ACL_FLOAT, {kOddLength});
  ExpectRuns(OP(aclnnAdd), {x, y, 0.1, Out(ref::Add(x, y, 0.1, ACL_DOUBLE))}, kOneLaunch);
}

TEST_F(ArithmeticTest, ScalarsKeepTheirPrecision) {
  const Array zero = Vector(ACL_DOUBLE, {0});
  const Array one = Vector(ACL_DOUBLE, {1});
  ExpectRuns(OP(aclnnAdd), {zero, one, 0.1, Out(Vector(ACL_DOUBLE, {0.1}))});
  ExpectRuns(OP(aclnnSub), {zero, one, 0.1, Out(Vector(ACL_DOUBLE, {-0.1}))});
  ExpectRuns(OP(aclnnMuls), {one, 0.1, Out(Vector(ACL_DOUBLE, {0.1}))});
  for (const int64_t alpha : {(int64_t{1} << 24) + 1, (int64_t{1} << 61) + 1}) {
    const Array x = Vector(ACL_INT64, {1, -2});
    ExpectRuns(OP(aclnnAdd), {x, x, alpha, Out(Vector(ACL_INT64, {1 + alpha, -2 - 2 * alpha}))});
    ExpectRuns(OP(aclnnAdds), {x, 1, alpha, Out(Vector(ACL_INT64, {1 + alpha, -2 + alpha}))});
    ExpectRuns(OP(aclnnMuls), {x, alpha, Out(Vector(ACL_INT64, {alpha, -2 * alpha}))});
  }
  // Rounded to float16, this scalar would be infinite.
  ExpectRuns(OP(aclnnMuls),
             {Vector(ACL_FLOAT16, {0.125}), 80000.0, Out(Vector(ACL_FLOAT16, {10000}))});
}

TEST_F(ArithmeticTest, AddRoundsItsProductBeforeItsSum) {
  // The exact product is 1 + 2^-11 + 2^-24, which a fused multiply-add would keep.
  const Array x(ACL_FLOAT, {kOddLength}, {-1});
  const Array y(ACL_FLOAT, {kOddLength}, {1 + 0x1p-12});
  ExpectRuns(OP(aclnnAdd), {x, y, 1 + 0x1p-12, Out(Array(ACL_FLOAT, {kOddLength}, {0x1p-11}))});
}

TEST_F(ArithmeticTest, AnAlphaOfZeroStillMultiplies) {
  ExpectRuns(OP(aclnnAdd), {Vector(ACL_FLOAT, {1, 2}), Vector(ACL_FLOAT, {kInf, 5}), 0,
                            Out(Vector(ACL_FLOAT, {kNan, 2}))});
}

TEST_F(ArithmeticTest, IntegersTakeAWholeFloatAlpha) {
  const Array x = Vector(ACL_INT32, {16777217, -5});
  ExpectRuns(OP(aclnnAdd), {x, x, 2.0F, Out(Vector(ACL_INT32, {50331651, -15}))});
}

TEST_F(ArithmeticTest, ScalarsAreNotBakedIntoAPlan) {
  const Array one = Vector(ACL_FLOAT, {1});
  ExpectRuns(OP(aclnnMuls), {one, 1 + 0x1p-23F, Out(ref::FromBits(ACL_FLOAT, {0x3F800001}))});
  ExpectRuns(OP(aclnnMuls), {one, 0.0F, Out(ref::FromBits(ACL_FLOAT, {0x00000000}))});
  ExpectRuns(OP(aclnnMuls), {one, -0.0F, Out(ref::FromBits(ACL_FLOAT, {0x80000000}))});
  ExpectRuns(OP(aclnnMuls), {one, -kInf, Out(ref::FromBits(ACL_FLOAT, {0xFF800000}))});
  ExpectRuns(OP(aclnnMuls), {one, kNan, Out(Vector(ACL_FLOAT, {kNan}))});
  for (const double alpha : {1.0, 2.0, 1.0, -1.0}) {
    ExpectRuns(OP(aclnnAdd), {one, one, alpha, Out(Vector(ACL_FLOAT, {1 + alpha}))});
  }
}

TEST_F(ArithmeticTest, MaximumIsTheSameInBodyAndTail) {
  const auto tiled = [](std::initializer_list<Value> values) {
    return Array(ACL_FLOAT, {39}, values);
  };
  const Array x = tiled({kNan, 1, -kInf});
  const Array y = tiled({2, kNan, -3});
  ExpectRuns(OP(aclnnMaximum), {x, y, Out(tiled({kNan, kNan, -3}))});
  ExpectRuns(OP(aclnnMinimum), {x, y, Out(tiled({kNan, kNan, -kInf}))});
  const Array negative = tiled({-0.0});
  const Array positive = tiled({0.0});
  ExpectRuns(OP(aclnnMaximum), {negative, positive, Out(positive)});
  ExpectRuns(OP(aclnnMaximum), {positive, negative, Out(positive)});
  ExpectRuns(OP(aclnnMinimum), {negative, positive, Out(negative)});
  ExpectRuns(OP(aclnnMinimum), {positive, negative, Out(negative)});
}

TEST_F(ArithmeticTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {2, 0, 3});
  const Array row = Iota(ACL_FLOAT, {3});
  ExpectRuns(OP(aclnnAdd), {empty, row, 1, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnMaximum), {row, empty, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnMuls), {empty, 2, Out(empty)}, kNoLaunch);
  ExpectRuns(OP(aclnnInplaceAdd), {InOut(empty, empty), row, 1}, kNoLaunch);
  const Array seven(ACL_FLOAT, {}, {7});
  ExpectRuns(OP(aclnnSub), {seven, seven, 3, Out(Array(ACL_FLOAT, {}, {-14}))}, kOneLaunch);
  ExpectRuns(OP(aclnnAdds), {seven, 2, 3, Out(Array(ACL_FLOAT, {}, {13}))}, kOneLaunch);
  ExpectRuns(OP(aclnnMinimum), {seven, row, Out(row)}, kOneLaunch);
}

TEST_F(ArithmeticTest, AFactorOfRankZeroIsNotRoundedToHalf) {
  ExpectRuns(OP(aclnnMul),
             {Vector(ACL_FLOAT16, {0x1p-10}), Array(ACL_FLOAT, {}, {0x1p17}),
              Out(Vector(ACL_FLOAT16, {128}))},
             kOneLaunch);
  ExpectRuns(OP(aclnnMul), {Vector(ACL_FLOAT16, {0x1p14}), Array(ACL_FLOAT, {}, {0x1p-26}),
                            Out(Vector(ACL_FLOAT16, {0x1p-12}))});
}

TEST_F(ArithmeticTest, NullsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {3});
  const Tensor out = Blank(ACL_FLOAT, {3});
  ExpectNullsRefused(OP(aclnnAdd), {x, x, 1, out}, {"x", "y", "alpha", "out"});
  ExpectNullsRefused(OP(aclnnSub), {x, x, 1, out}, {"x", "y", "alpha", "out"});
  ExpectNullsRefused(OP(aclnnAdds), {x, 1, 1, out}, {"x", "y", "alpha", "out"});
  ExpectNullsRefused(OP(aclnnInplaceAdd), {x, x, 1}, {"x", "y", "alpha"});
  ExpectNullsRefused(OP(aclnnMuls), {x, 1, out}, {"x", "y", "out"});
  for (const Operator& op : {OP(aclnnMul), OP(aclnnMaximum), OP(aclnnMinimum)}) {
    ExpectNullsRefused(op, {x, x, out}, {"x", "y", "out"});
  }
}

TEST_F(ArithmeticTest, MismatchedShapesAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array y = Iota(ACL_FLOAT, {4});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  ExpectRefused(OP(aclnnAdd), {x, y, 1, out}, {"y", "[2, 3]", "[4]"});
  ExpectRefused(OP(aclnnMul), {x, y, out}, {"y", "[2, 3]", "[4]"});
  ExpectRefused(OP(aclnnAdd), {x, x, 1, Blank(ACL_FLOAT, {2, 4})}, {"out", "[2, 4]", "[2, 3]"});
  ExpectRefused(OP(aclnnSub), {x, x, 1, Blank(ACL_FLOAT, {3, 2})}, {"out", "[3, 2]", "[2, 3]"});
  ExpectRefused(OP(aclnnMuls), {x, 1, Blank(ACL_FLOAT, {6})}, {"out", "[6]", "[2, 3]"});
  ExpectRefused(OP(aclnnMaximum), {x, x, Blank(ACL_FLOAT, {2, 2, 3})}, {"out", "[2, 2, 3]"});
  ExpectRefused(OP(aclnnInplaceAdd), {Blank(ACL_FLOAT, {3}), x, 1}, {"y", "[3]", "[2, 3]"});
  // An empty call is checked like any other.
  ExpectRefused(OP(aclnnAdd), {Array(ACL_FLOAT, {0, 3}), y, 1, Blank(ACL_FLOAT, {0, 3})},
                {"[0, 3]", "[4]"});
}

TEST_F(ArithmeticTest, MismatchedDtypesAreRefused) {
  const Array floats = Iota(ACL_FLOAT, {3});
  const Array ints = Iota(ACL_INT32, {3});
  const Array bools = Iota(ACL_BOOL, {3});
  const Array complexes = Iota(ACL_COMPLEX64, {3});
  const Tensor int_out = Blank(ACL_INT32, {3});
  const Tensor float_out = Blank(ACL_FLOAT, {3});
  ExpectTypeRefused(OP(aclnnAdd), {floats, ints, 1, int_out}, {"out", "int32", "float32"});
  ExpectTypeRefused(OP(aclnnMuls), {ints, 0.5, int_out}, {"out", "int32", "float32"});
  ExpectTypeRefused(OP(aclnnMul), {ints, ints, Blank(ACL_BOOL, {3})}, {"out", "bool", "int32"});
  ExpectTypeRefused(OP(aclnnMul), {complexes, floats, float_out}, {"out", "float32", "complex64"});
  ExpectTypeRefused(OP(aclnnInplaceAdd), {ints, floats, 1}, {"x", "int32", "float32"});
  ExpectRefused(OP(aclnnAdd), {ints, ints, 0.5, int_out}, {"alpha", "0.5"});
  ExpectRefused(OP(aclnnSub), {ints, ints, kNan, int_out}, {"alpha", "nan"});
  ExpectRefused(OP(aclnnAdds), {ints, 1, 2.5, int_out}, {"alpha", "2.5"});
  ExpectRefused(OP(aclnnAdd), {floats, floats, ref::Complex(1, 2), float_out}, {"alpha"});
  ExpectTypeRefused(OP(aclnnAdd), {ints, Iota(ACL_UINT32, {3}), 1, int_out}, {"int32", "uint32"});
  ExpectTypeRefused(OP(aclnnSub), {bools, bools, 1, Blank(ACL_BOOL, {3})}, {"bool"});
  for (const Operator& op : {OP(aclnnMaximum), OP(aclnnMinimum)}) {
    ExpectTypeRefused(op, {floats, complexes, Blank(ACL_COMPLEX64, {3})}, {"y", "complex64"});
  }
}

}  // namespace
}  // namespace harness
