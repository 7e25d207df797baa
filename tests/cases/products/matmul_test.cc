// Matmul, Mm, Mv, BatchMatMul, Addmm, Ger and the weight transform.
#include "level0/matmul.h"

#include <utility>

#include "aclnnop/aclnn_grouped_matmul_v3.h"
#include "aclnnop/aclnn_recurrent_gated_delta_rule.h"
#include "aclnnop/aclnn_sum.h"
#include "aclnnop/aclnn_trans_matmul_weight.h"
#include "level0/add.h"
#include "level0/relu.h"
#include "opzero/opzero.h"
#include "tests/cases/products/cases.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using MatMulTest = DeviceTest;

Array Product(const Array& a, const Array& b, aclDataType dtype = ACL_FLOAT) {
  return ref::MatMul(a, b).Rounded(dtype);
}

TEST_F(MatMulTest, TheToleranceRejectsOperandsRoundedToTenBits) {
  for (const int64_t inner : {7, 1031}) {
    const Array a = Random(ACL_FLOAT, {4, inner});
    const Array b = Random(ACL_FLOAT, {inner, 8});
    const Array expected = Product(a, b);
    const Array coarse = Product(ref::Cast(a, ACL_FLOAT16), ref::Cast(b, ACL_FLOAT16));
    int64_t accepted = 0;
    for (int64_t i = 0; i < coarse.size(); ++i) accepted += expected.Accepts(i, coarse.element(i));
    EXPECT_LT(accepted, coarse.size() / 2);
  }
}

TEST_F(MatMulTest, Shapes) {
  const std::pair<Dims, Dims> shapes[] = {
      {{1, 1}, {1, 1}},
      {{5, 1}, {1, 7}},
      {{33, 47}, {47, 29}},
      {{64, 128}, {128, 64}},
      {{3, 1031}, {1031, 5}},
      {{1, 70}, {70, 130}},
      {{67}, {67}},
      {{67}, {67, 9}},
      {{9, 67}, {67}},
      {{6}, {2, 3, 6, 5}},
      {{2, 3, 5, 6}, {6}},
      {{2, 3, 5, 6}, {6, 7}},
      {{5, 6}, {3, 6, 7}},
      {{3, 5, 6}, {3, 6, 7}},
      {{2, 1, 5, 6}, {3, 6, 7}},
      {{1, 1, 5, 6}, {1, 6, 7}},
      {{2, 3, 2, 4, 5, 6}, {2, 1, 2, 1, 6, 7}},
      {{2, 2, 4, 1, 6}, {2, 2, 1, 6, 7}},
      {{2, 1, 2, 1, 2, 1, 3, 4}, {1, 2, 1, 2, 1, 2, 4, 3}},
  };
  for (const auto& [left, right] : shapes) {
    const Array a = Random(ACL_FLOAT, left);
    const Array b = Random(ACL_FLOAT, right);
    ExpectRuns(OP(aclnnMatmul), {a, b, Out(Product(a, b)), 0}, OnHost({.launches = 1}));
  }
}

TEST_F(MatMulTest, EachOperatorTakesItsRanks) {
  const Array a = Random(ACL_FLOAT, {5, 19});
  const Array b = Random(ACL_FLOAT, {19, 7});
  const Array vector = Random(ACL_FLOAT, {19});
  ExpectRuns(OP(aclnnMm), {a, b, Out(Product(a, b)), 0}, {.launches = 1});
  ExpectRuns(OP(aclnnMv), {a, vector, Out(Product(a, vector)), 0}, {.launches = 1});
  for (const auto& [first, second] : {std::pair(3, 3), {3, 1}, {1, 3}}) {
    const Array as = Random(ACL_FLOAT, {first, 5, 19});
    const Array bs = Random(ACL_FLOAT, {second, 19, 7});
    ExpectRuns(OP(aclnnBatchMatMul), {as, bs, Out(Product(as, bs)), 0}, {.launches = 1});
  }
}

TEST_F(MatMulTest, EveryMixOfDtypesRoundsOnce) {
  for (size_t i = 0; i < 27; ++i) {
    if (i % 13 != 0 && !IsSampled(i, 4)) continue;
    for (const int64_t rows : {1, 17}) {
      const Array a = Random(kProductTypes[i / 9], {rows, 75});
      const Array b = Random(kProductTypes[i / 3 % 3], {75, 21});
      ExpectRuns(OP(aclnnMm), {a, In(b, kPermuted), Out(Product(a, b, kProductTypes[i % 3])), 0});
    }
  }
}

TEST_F(MatMulTest, SixteenBitOperandsAccumulateInFloat32) {
  for (const aclDataType dtype : {ACL_FLOAT16, ACL_BF16}) {
    ExpectRuns(OP(aclnnMm), {Array(dtype, {3, 4096}, {1}), Array(dtype, {4096, 2}, {1}),
                             Out(Array(dtype, {3, 2}, {4096})), 0});
  }
  const Array large(ACL_FLOAT16, {2, 2}, {300});
  ExpectRuns(OP(aclnnMm), {large, large, Out(Array(ACL_FLOAT, {2, 2}, {180000})), 0});
}

TEST_F(MatMulTest, AMathModeAllowsAtMostItsRounding) {
  const Array a = Random(ACL_FLOAT, {16, 64});
  for (const aclDataType dtype : kProductTypes) {
    const Array b = Random(dtype, {64, 24});
    for (const int mode : {1, 2, 3}) {
      const double error = ref::Epsilon(mode == 1 && dtype == ACL_BF16 ? ACL_BF16 : ACL_FLOAT16);
      ExpectRuns(OP(aclnnMm), {a, b, Out(ref::MatMul(a, b).Rounded(ACL_FLOAT, error)), mode});
    }
  }
}

TEST_F(MatMulTest, AnyLayoutOfEachOperand) {
  for (size_t i = 0; i < 3 * kAllLayouts.size(); ++i) {
    const aclDataType dtype = kProductTypes[i / kAllLayouts.size()];
    if (!IsSampled(i, dtype == ACL_FLOAT ? 1 : 5)) continue;
    const Dims batch = i % 2 == 0 ? Dims{} : Dims{2, 1};
    const auto stack = [&](int64_t rows, int64_t columns) {
      Dims shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return Random(dtype, shape);
    };
    const Array a = stack(8, 24);
    const Array b = stack(24, 16);
    const Array product = Product(a, b, dtype);
    const Layout layout = NthLayout(i);
    ExpectRuns(OP(aclnnMatmul), {In(a, layout), b, Out(product), 0});
    ExpectRuns(OP(aclnnMatmul), {a, In(b, layout), Out(product), 0});
    ExpectRuns(OP(aclnnMatmul), {a, b, Out(product, layout), 0});
  }
}

TEST_F(MatMulTest, AnyLayoutOfAFoldedBatchOrAVector) {
  const Array a = Random(ACL_FLOAT, {2, 3, 5, 11});
  const Array b = Random(ACL_FLOAT, {11, 7});
  const Array matrix = Random(ACL_FLOAT, {9, 11});
  const Array vector = Random(ACL_FLOAT, {11});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i, 3)) continue;
    ExpectRuns(OP(aclnnMatmul), {In(a, NthLayout(i)), b, Out(Product(a, b), NthLayout(i + 3)), 0});
    ExpectRuns(OP(aclnnMv), {In(matrix, NthLayout(i + 2)), In(vector, NthLayout(i)),
                             Out(Product(matrix, vector), NthLayout(i + 1)), 0});
  }
}

TEST_F(MatMulTest, StridesOfZeroAndOverlappingRows) {
  const Tensor stack = In(Random(ACL_FLOAT, {3, 6, 6}));
  const Tensor repeated = In(Random(ACL_FLOAT, {6, 6})).Expanded({3, 6, 6});
  const Tensor rows = In(Random(ACL_FLOAT, {6})).Expanded({3, 6, 6});
  const Tensor columns = In(Random(ACL_FLOAT, {6, 1})).Expanded({3, 6, 6});
  const Tensor sliding = stack.View({3, 6, 6}, {5, 1, 1});
  const std::pair<Tensor, Tensor> pairs[] = {{stack, repeated},    {repeated, stack},
                                             {repeated, repeated}, {rows, columns},
                                             {columns, rows},      {sliding, sliding}};
  for (const auto& [a, b] : pairs) {
    ExpectRuns(OP(aclnnMatmul), {a, b, Out(Product(a.values(), b.values())), 0});
  }
}

TEST_F(MatMulTest, TransposedAndSixteenBitWeightsAreNotCopied) {
  for (const aclDataType dtype : kProductTypes) {
    const Array weight = RandomWhole(dtype, {512, 384}, -4, 4);
    for (const Dims& shape : {Dims{1, 512}, {2, 3, 512}}) {
      const Array x = RandomWhole(ACL_FLOAT, shape, -4, 4);
      const Tensor out = Out(Product(x, weight));
      // As ggml labels a weight once it has been through the transform.
      const Tensor tagged = In(weight, kPermuted).WithFormat(ACL_FORMAT_FRACTAL_NZ);
      for (const int mode : {0, 1}) {
        ExpectRuns(OP(aclnnMatmul), {x, tagged, out, mode});
        EXPECT_LT(WorkspaceOf(OP(aclnnMatmul), {x, tagged, out, mode}), weight.bytes().size())
            << ref::NameOf(dtype) << " " << ref::ToString(shape) << " mode " << mode;
      }
    }
  }
}

TEST_F(MatMulTest, TheOutputMayBeAnInput) {
  const Array a = Random(ACL_FLOAT, {37, 37});
  const Array b = Random(ACL_FLOAT, {37, 37});
  const Tensor left = In(a);
  const Tensor right = In(b, kPermuted);
  ExpectRuns(OP(aclnnMm), {left, b, left.Becomes(Product(a, b)), 0});
  ExpectRuns(OP(aclnnMm), {a, right, right.Becomes(Product(a, b)), 0});
  ExpectRuns(OP(aclnnMm), {left, left, left.View({37, 37}, {1, 37}).Becomes(Product(a, a)), 0});
  const Tensor x = In(Random(ACL_FLOAT, {37, 37}));
  ExpectRuns(OP(aclnnAddmm),
             {x, a, b, 1, 1, x.Becomes(ref::MatMul(a, b).Plus(x.values()).Rounded(ACL_FLOAT)), 0});
}

TEST_F(MatMulTest, EmptyOperands) {
  const auto zeros = [](const Dims& shape) { return Array(ACL_FLOAT, shape); };
  const Operator matmul = OP(aclnnMatmul);
  ExpectRuns(matmul, {zeros({2, 3, 0}), zeros({0, 4}), Out(zeros({2, 3, 4})), 0}, kOneLaunch);
  ExpectRuns(matmul, {zeros({0}), zeros({0}), Out(zeros({})), 0}, kOneLaunch);
  ExpectRuns(matmul, {zeros({0, 3}), zeros({3, 4}), Out(zeros({0, 4})), 0}, kNoLaunch);
  ExpectRuns(matmul, {zeros({1, 2, 3}), zeros({0, 3, 4}), Out(zeros({0, 2, 4})), 0}, kNoLaunch);
  const Array x = Iota(ACL_FLOAT, {3, 4}, 1);
  ExpectRuns(OP(aclnnAddmm), {x, zeros({3, 0}), zeros({0, 4}), 2, 3, Out(ref::Muls(x, 2)), 0});
}

TEST_F(MatMulTest, AddmmAddsInTheSameLaunch) {
  size_t i = 0;
  for (const aclDataType dtype : kProductTypes) {
    for (const Dims& shape : {Dims{24}, {16, 1}, {16, 24}, {1, 24}, {}}) {
      if (!IsSampled(i++, 2)) continue;
      const Array x = Random(dtype, shape);
      const Array a = Random(dtype, {16, 40});
      const Array b = Random(dtype, {40, 24});
      ExpectRuns(OP(aclnnAddmm),
                 {x, a, In(b, kPermuted), 1, 1, Out(ref::MatMul(a, b).Plus(x).Rounded(dtype)), 0},
                 OnHost({.launches = 1}));
    }
  }
}

TEST_F(MatMulTest, AddmmScalesEachTermInTheSameLaunch) {
  size_t i = 0;
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16}) {
    for (const auto& [beta, alpha] : {std::pair(0.5, 1.0), {1.0, -3.0}, {-2.0, 0.1}, {2.0, 0.0}}) {
      if (!IsSampled(++i, 3)) continue;
      const Array x = Random(dtype, i % 2 == 0 ? Dims{7} : Dims{5, 7});
      const Array a = Random(dtype, {5, 19});
      const Array b = Random(dtype, {19, 7});
      const Array sum = ref::MatMul(a, b).Plus(x, beta, alpha).Rounded(dtype);
      ExpectRuns(OP(aclnnAddmm), {In(x, NthLayout(i)), a, b, beta, alpha, Out(sum), 0},
                 OnHost(kOneLaunch));
    }
  }
  const Array large(ACL_FLOAT16, {2, 2}, {256});
  ExpectRuns(OP(aclnnAddmm), {Array(ACL_FLOAT16, {2}, {kNan, kInf}), large, large, 0, 0.25,
                              Out(Array(ACL_FLOAT16, {2, 2}, {32768})), 0});
}

TEST_F(MatMulTest, AddmmDoesNotReadATermWhoseFactorIsZero) {
  const Array nans(ACL_FLOAT, {2, 2}, {kNan, kInf});
  ExpectRuns(OP(aclnnAddmm), {Vector(ACL_FLOAT, {1, 2}), nans, nans, 3, 0,
                              Out(Array(ACL_FLOAT, {2, 2}, {3, 6})), 0});
  ExpectRuns(OP(aclnnAddmm), {nans, nans, nans, 0, 0, Out(Array(ACL_FLOAT, {2, 2})), 0});
}

TEST_F(MatMulTest, GerIsOneMapOfAnyDtype) {
  for (const auto& [first, second] :
       {std::pair(ACL_FLOAT, ACL_FLOAT), {ACL_FLOAT16, ACL_FLOAT}, {ACL_INT32, ACL_INT8}}) {
    const Array x = Random(first, {13});
    const Array y = Random(second, {35});
    ExpectRuns(OP(aclnnGer), {In(x, kGapped), y, Out(ref::Mul(x.Reshaped({13, 1}), y))},
               kOneLaunch);
  }
  const Array x = Iota(ACL_FLOAT, {3});
  ExpectRuns(OP(aclnnGer), {x, Array(ACL_FLOAT, {0}), Out(Array(ACL_FLOAT, {3, 0}))}, kNoLaunch);
  ExpectRefused(OP(aclnnGer), {x, x.Reshaped({3, 1}), Blank(ACL_FLOAT, {3, 3})}, {"y", "[3, 1]"});
  ExpectRefused(OP(aclnnGer), {x, x, Blank(ACL_FLOAT, {3})}, {"out", "[3]", "[3, 3]"});
}

TEST_F(MatMulTest, TheWeightTransformChangesNothing) {
  ExpectRuns(OP(aclnnTransMatmulWeight), {Random(ACL_FLOAT16, {33, 47})}, kNoLaunch);
  ExpectRefused(OP(aclnnTransMatmulWeight), {Iota(ACL_FLOAT, {3})}, {"weight", "[3]"});

  uint64_t size = 0;
  const auto calculate = [](const Dims& lengths, aclDataType dtype, uint64_t* result) {
    aclIntArray* shape = aclCreateIntArray(lengths.data(), lengths.size());
    const aclnnStatus status = aclnnCalculateMatmulWeightSizeV2(shape, dtype, result);
    aclDestroyIntArray(shape);
    return status;
  };
  EXPECT_EQ(calculate({33, 47}, ACL_FLOAT16, &size), ACL_SUCCESS);
  EXPECT_EQ(size, 33 * 47 * 2);
  EXPECT_EQ(calculate({3, 3}, ACL_INT4, &size), ACL_SUCCESS);
  EXPECT_EQ(calculate({3, -1}, ACL_FLOAT, &size), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(calculate({1 << 30, 1 << 30}, ACL_DOUBLE, &size), ACLNN_ERR_PARAM_INVALID);
  EXPECT_EQ(calculate({3, 3}, ACL_STRING, &size), ACLNN_ERR_UNSUPPORTED_TYPE);
  EXPECT_EQ(calculate({3, 3}, ACL_FLOAT, nullptr), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(aclnnCalculateMatmulWeightSizeV2(nullptr, ACL_FLOAT, &size), ACLNN_ERR_PARAM_NULLPTR);
  EXPECT_EQ(size, 5);
}

TEST_F(MatMulTest, AnInferredOutputHasThePromotedDtype) {
  Call call(OP(aclnnMatmul), {Array(ACL_FLOAT16, {2, 1, 3, 4}), Array(ACL_BF16, {5, 4, 6})});
  aclTensor* out = opzCreateInferredTensor();
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  ASSERT_EQ(aclnnMatmulGetWorkspaceSize(call.handles()[0].tensor, call.handles()[1].tensor, out, 0,
                                        &size, &executor),
            ACL_SUCCESS);
  EXPECT_EQ(ToDims(out->shape()), (Dims{2, 5, 3, 6}));
  EXPECT_EQ(out->dtype(), op::DataType::kFloat32);
  aclDestroyAclOpExecutor(executor);
  aclDestroyTensor(out);
}

TEST_F(MatMulTest, ALinearLayerOfLevelZeroCallsIsOneLaunch) {
  const Array x = RandomWhole(ACL_FLOAT, {2, 3, 16}, -4, 4);
  const Array weight = RandomWhole(ACL_FLOAT, {16, 8}, -4, 4);
  const Array bias = RandomWhole(ACL_FLOAT, {8}, 1, 9);
  const Array sum = ref::Add(Product(x, weight), bias);
  const Array rectified = ref::Maximum(sum, Array(ACL_FLOAT, {}));
  Array expected = rectified;  // A library's ReLU may give either zero.
  for (int64_t i = 0; i < sum.size(); ++i)
    expected.SetApproximately(i, rectified.Get(i).real, 0, 0);
  ExpectResult(
      L0(l0op::Relu(l0op::Add(l0op::MatMul(t[0], t[1], op::DataType::kFloat32, 0, e), t[2], e), e)),
      {x, weight, bias}, expected, OnHost({.launches = 1}));
  ExpectError(L0(l0op::MatMul(t[0], t[0], op::DataType::kFloat32, 0, e)), {weight},
              {"MatMul", "16 rows", "8 columns"});
}

TEST_F(MatMulTest, BadArgumentsAreRefused) {
  const Operator matmul = OP(aclnnMatmul);
  const Array a = Iota(ACL_FLOAT, {2, 3});
  const Array b = Iota(ACL_FLOAT, {3, 4});
  const Array stack = Iota(ACL_FLOAT, {5, 3, 4});
  const Tensor out = Blank(ACL_FLOAT, {2, 4});
  ExpectNullsRefused(matmul, {a, b, out, 0}, {"a", "b", "out", ""});
  ExpectRefused(matmul, {a, a, out, 0}, {"b", "2 rows", "3 columns"});
  ExpectRefused(matmul, {Iota(ACL_FLOAT, {2, 2, 3}), stack, out, 0}, {"batch", "[5, 3, 4]"});
  ExpectRefused(matmul, {Array(ACL_FLOAT, {}), b, out, 0}, {"a", "rank"});
  ExpectRefused(matmul, {a, b, Blank(ACL_FLOAT, {4, 2}), 0}, {"out", "[4, 2]", "[2, 4]"});
  ExpectRefused(matmul, {a, b, out.View({2, 4}, {0, 1}), 0}, {"out"});
  for (const int mode : {-1, 4}) ExpectRefused(matmul, {a, b, out, mode}, {"mathMode", "0 to 3"});
  const Tensor one = In(Iota(ACL_FLOAT, {1}));
  constexpr int64_t kHuge = int64_t{1} << 40;
  ExpectRefused(matmul, {one.Expanded({kHuge, 1}), one.Expanded({1, kHuge}), out, 0}, {"int64"});
  ExpectTypeRefused(matmul, {ref::Cast(a, ACL_DOUBLE), b, out, 0}, {"a", "float64"});
  ExpectTypeRefused(matmul, {a, ref::Cast(b, ACL_INT8), out, 0}, {"b", "int8"});
  ExpectTypeRefused(matmul, {a, b, Blank(ACL_INT32, {2, 4}), 0}, {"out", "int32"});
  ExpectRefused(OP(aclnnMm), {a, stack, out, 0}, {"b", "[5, 3, 4]"});
  ExpectRefused(OP(aclnnMv), {a, b, out, 0}, {"vector", "[3, 4]"});
  ExpectRefused(OP(aclnnBatchMatMul), {a, stack, out, 0}, {"a", "[2, 3]"});

  const Operator addmm = OP(aclnnAddmm);
  const Array x = Iota(ACL_FLOAT, {4});
  ExpectNullsRefused(addmm, {x, a, b, 1, 1, out, 0}, {"x", "a", "b", "beta", "alpha", "out", ""});
  ExpectRefused(addmm, {a, a, b, 0, 1, out, 0}, {"x", "[2, 3]", "[2, 4]"});
  ExpectRefused(addmm, {x, a, b, 1, ref::Complex(0, 1), out, 0}, {"alpha"});
}

}  // namespace
}  // namespace harness
