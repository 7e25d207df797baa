#include "level0/philox/philox.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <utility>

namespace opzero {
namespace {

using element::Philox;
using testing::ElementsAre;
using enum op::DataType;

// The known answers that come with Random123, the authors' library.
TEST(PhiloxTest, GivesThePublishedVectors) {
  constexpr uint64_t kOnes = ~uint64_t{0};
  EXPECT_THAT(Philox(0, 0, 0).words, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox(kOnes, kOnes, kOnes).words,
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(Philox(0x299f31d0'a4093822, 0x85a308d3'243f6a88, 0x03707344'13198a2e).words,
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(PhiloxTest, AUniformDrawHasTheExtremesOfItsRange) {
  const auto extremes = [](op::DataType dtype, double low, double high) {
    const element::Draw draw = UniformDraw(dtype, low, high, 0, 0);
    return std::pair(draw.lowest, draw.highest);
  };
  EXPECT_EQ(extremes(kBFloat16, 0, 1), std::pair(0.0, 1 - 0x1p-8));
  EXPECT_EQ(extremes(kBFloat16, 256.5, 261), std::pair(258.0, 260.0));
  EXPECT_EQ(extremes(kFloat16, -2051, -2), std::pair(-2050.0, -2 - 0x1p-9));
  EXPECT_EQ(extremes(kFloat16, -1, 0), std::pair(-1.0, -0x1p-24));
  EXPECT_EQ(extremes(kFloat32, 1e-60, 1), std::pair(0x1p-149, 1 - 0x1p-24));
  EXPECT_EQ(extremes(kFloat64, 0.1, 0.3), std::pair(0.1, std::nextafter(0.3, 0)));
}

}  // namespace
}  // namespace opzero
