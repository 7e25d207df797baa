// float32 times 16-bit weights, at sizes for which CUDA splits the float32 into 16-bit terms.
#include <cmath>

#include "tests/cases/products/cases.h"

namespace harness {
namespace {

using MixedMatMulTest = DeviceTest;

constexpr aclDataType kMixedWeights[] = {ACL_FLOAT16, ACL_BF16};
constexpr int64_t kMixedDepth = 136;

// Splitting, the library's product, and joining.
Cost SplitCost() { return IsFlavor("host") ? Cost{} : Cost{.launches = 3}; }

TEST_F(MixedMatMulTest, AnyLayoutKeepsFloat32sPrecision) {
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    const Array x = Random(ACL_FLOAT, {9, 259});
    const Array weight = Random(kMixedWeights[i % 2], {259, 35});
    const Array product = ref::MatMul(x, weight).Rounded(ACL_FLOAT);
    const Layout layout = NthLayout(i);
    ExpectRuns(OP(aclnnMm), {In(x, layout), In(weight, kPermuted), Out(product, layout), 0},
               SplitCost());
    ExpectRuns(OP(aclnnMm), {x, In(weight, layout), Out(product), 0});
  }
}

// Mode 2 does not let bfloat16 weights round the rows.
TEST_F(MixedMatMulTest, AsGgmlCallsIt) {
  const Array weights = Random(ACL_BF16, {2, 40, kMixedDepth});
  const Tensor turned = In(weights).View({2, kMixedDepth, 40}, {40 * kMixedDepth, 1, kMixedDepth});
  const Array x = Random(ACL_FLOAT, {2, 7, kMixedDepth});
  ExpectRuns(OP(aclnnBatchMatMul),
             {x, turned, Out(ref::MatMul(x, turned.values()).Rounded(ACL_FLOAT)), 2}, SplitCost());
}

TEST_F(MixedMatMulTest, AnIdentityGivesBackEveryBit) {
  // The lowest exponent of a row, and how many it spans.
  constexpr std::pair<int, int> kRows[] = {{0, 1},     {-30, 38},  {-60, 61},  {127, 1},
                                           {-149, 30}, {-130, 30}, {-149, 277}};
  const Array fractions = RandomWhole(ACL_INT32, {std::size(kRows), kMixedDepth}, 0, (1 << 23) - 1);
  Array x(ACL_FLOAT, fractions.shape());
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto [lowest, span] = kRows[i / kMixedDepth];
    const double fraction = i % 17 == 0 ? 1 - 0x1p-23 : fractions.GetInteger(i) * 0x1p-23;
    x.Set(i, std::ldexp((i % 2 == 0 ? 1 : -1) * (1 + fraction), lowest + i * 11 % span));
  }
  for (const aclDataType dtype : kMixedWeights) {
    Array identity(dtype, {kMixedDepth, kMixedDepth});
    for (int64_t i = 0; i < kMixedDepth; ++i) identity.Set(i * (kMixedDepth + 1), 1);
    ExpectRuns(OP(aclnnMm), {x, identity, Out(x), 0}, SplitCost());
  }
}

// The ones have later terms of 0, which must not meet an infinite weight.
TEST_F(MixedMatMulTest, InfinitiesAndNanStayInTheirRowsAndColumns) {
  constexpr int64_t kColumns = 32;
  constexpr double kOdd[] = {kInf, -kInf, kNan};
  for (const aclDataType dtype : kMixedWeights) {
    Array x(ACL_FLOAT, {6, kMixedDepth}, {1});
    Array weight(dtype, {kMixedDepth, kColumns}, {2});
    for (int64_t i = 0; i < 3; ++i) {
      x.Set(i * kMixedDepth + 70, kOdd[i]);
      weight.Set(99 * kColumns + i, kOdd[i]);
    }
    x.Set(3 * kMixedDepth + 99, 0);
    Array expected(ACL_FLOAT, {6, kColumns});
    for (int64_t i = 0; i < expected.size(); ++i) {
      ref::Real sum = 0;
      for (int64_t k = 0; k < kMixedDepth; ++k) {
        sum += x.Get(i / kColumns * kMixedDepth + k).real *
               weight.Get(k * kColumns + i % kColumns).real;
      }
      expected.Set(i, static_cast<double>(sum));
    }
    ExpectRuns(OP(aclnnMm), {x, In(weight, kPermuted), Out(expected), 0}, SplitCost());
  }
}

// The first terms cancel, and the second add up to more than float32 holds until they are scaled.
TEST_F(MixedMatMulTest, ALaterTermMayOverflowAlone) {
  const Array x(ACL_FLOAT, {5, kMixedDepth}, {0x1.01p122, -0x1p122});
  ExpectRuns(OP(aclnnMm),
             {x, Array(ACL_BF16, {kMixedDepth, 32}, {1}),
              Out(Array(ACL_FLOAT, {5, 32}, {kMixedDepth * 0x1p113})), 0},
             SplitCost());
}

}  // namespace
}  // namespace harness
