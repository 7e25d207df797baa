// The cases in tests/ reach only the processor's best instruction set. These reach all that it has.
#include "backends/host/products/tile_loops.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "backends/host/loops/simd_targets.h"
#include "hwy/targets.h"
#include "opdev/graph/element.h"

namespace opzero::host::products {
namespace {

class TileLoopsTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(GetParam());
    loops_ = FindTileLoops();
    hwy::SetSupportedTargetsForTest(0);
  }

  TileLoops loops_ = {};
};

TEST_P(TileLoopsTest, EveryFloat16SurvivesTheRoundTrip) {
  constexpr int64_t kCount = 1 << 16;
  std::vector<uint16_t> halves(kCount);
  std::iota(halves.begin(), halves.end(), 0);
  std::vector<uint16_t> back(kCount);
  std::vector<float> floats(kCount);
  const auto row = [](std::vector<uint16_t>& bits) {
    return Matrix{reinterpret_cast<std::byte*>(bits.data()), op::DataType::kFloat16, 0, 1};
  };
  loops_.widen({floats.data(), 0}, row(halves), 1, kCount);
  loops_.narrow(row(back), floats.data(), kCount);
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

// Small whole numbers, whose sums are exact.
TEST_P(TileLoopsTest, BothProductsAddToTheSums) {
  constexpr int64_t kSide = 80;
  std::vector<float> numbers(kSide * kSide);
  for (int64_t i = 0; i < kSide * kSide; ++i) numbers[i] = static_cast<float>(i * i % 23 - 11);
  const Tile tile = {numbers.data(), kSide};
  for (int64_t rows = 1; rows <= 13; ++rows) {
    std::vector<float> product(rows * kSide, 1);
    std::vector<float> dots(rows * kSide, 1);
    loops_.add_product({product.data(), kSide}, Factors::RowsOf(tile), tile, {rows, kSide, kSide});
    loops_.add_dots({dots.data(), kSide}, tile, tile, {rows, kSide, kSide});
    for (int64_t i = 0; i < rows * kSide; ++i) {
      for (int64_t k = 0; k < kSide; ++k) {
        product[i] -= tile.Row(i / kSide)[k] * tile.Row(k)[i % kSide];
        dots[i] -= tile.Row(i / kSide)[k] * tile.Row(i % kSide)[k];
      }
      ASSERT_TRUE(product[i] == 1 && dots[i] == 1) << "element " << i << " of " << rows << " rows";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TileLoopsTest, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& info) { return hwy::TargetName(info.param); });

}  // namespace
}  // namespace opzero::host::products
