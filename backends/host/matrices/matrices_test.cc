// The cases in tests/ reach only the processor's best instruction set. These reach all that it has.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "backends/host/loops/simd_targets.h"
#include "backends/host/matrices/product_loops.h"
#include "hwy/targets.h"
#include "opdev/graph/element.h"

namespace opzero::host {
namespace {

class MatricesTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(MatricesTest, EveryFloat16SurvivesTheRoundTrip) {
  constexpr int64_t kCount = 1 << 16;
  std::vector<uint16_t> halves(kCount);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<uint16_t> back(kCount);
  std::vector<float> floats(kCount);
  const auto row = [](std::vector<uint16_t>& bits) {
    return Matrix{reinterpret_cast<std::byte*>(bits.data()), op::DataType::kFloat16, 0, 1};
  };
  LoadMatrix({floats.data(), 0}, row(halves), {1, kCount});
  StoreMatrix(row(back), {floats.data(), 0}, {1, kCount});
  for (const uint16_t bits : halves) {
    const float wanted = element::ToFloat(element::Half{bits});
    if (std::isnan(wanted)) {
      ASSERT_TRUE(std::isnan(floats[bits]) &&
                  std::isnan(element::ToFloat(element::Half{back[bits]})))
          << bits;
    } else {
      ASSERT_TRUE(floats[bits] == wanted && back[bits] == bits) << bits;
    }
  }
}

TEST_P(MatricesTest, PaddedRowsEndInZeros) {
  constexpr int64_t kRows = 3;
  constexpr int64_t kStride = 5 * kGranule;
  std::vector<float> numbers(kRows * kStride);
  std::iota(numbers.begin(), numbers.end(), 1);
  for (const int64_t step : {1, 2}) {
    for (int64_t cols = 1; cols <= 2 * kGranule + 1; ++cols) {
      std::vector<float> loaded(numbers.size(), -1);
      LoadPadded(
          {loaded.data(), kStride},
          {reinterpret_cast<std::byte*>(numbers.data()), op::DataType::kFloat32, kStride, step},
          {kRows, cols});
      for (int64_t i = 0; i < std::ssize(loaded); ++i) {
        const int64_t col = i % kStride;
        const float padding = col < RoundUp(cols, kGranule) ? 0 : -1;
        ASSERT_EQ(loaded[i], col < cols ? numbers[i - col + col * step] : padding) << cols;
      }
    }
  }
}

// Small whole numbers, whose sums are exact.
TEST_P(MatricesTest, BothProductsAddToTheSums) {
  constexpr int64_t kSide = 80;
  std::vector<float> numbers(kSide * kSide);
  for (int64_t i = 0; i < kSide * kSide; ++i) numbers[i] = static_cast<float>(i * i % 23 - 11);
  const FloatRows tile = {numbers.data(), kSide};
  for (int64_t rows = 1; rows <= 13; ++rows) {
    std::vector<float> product(rows * kSide, 1);
    std::vector<float> dots(rows * kSide, 1);
    AddCachedProduct({product.data(), kSide}, Factors::RowsOf(tile), tile, {rows, kSide}, kSide);
    AddCachedDots({dots.data(), kSide}, tile, tile, {rows, kSide}, kSide);
    for (int64_t i = 0; i < rows * kSide; ++i) {
      for (int64_t k = 0; k < kSide; ++k) {
        product[i] -= tile[i / kSide][k] * tile[k][i % kSide];
        dots[i] -= tile[i / kSide][k] * tile[i % kSide][k];
      }
      ASSERT_TRUE(product[i] == 1 && dots[i] == 1) << "element " << i << " of " << rows << " rows";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MatricesTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

}  // namespace
}  // namespace opzero::host
