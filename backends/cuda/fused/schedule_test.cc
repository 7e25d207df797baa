#include "backends/cuda/fused/schedule.h"

#include <random>

#include "absl/numeric/int128.h"
#include "backends/cuda/testing/samples.h"
#include "gtest/gtest.h"

namespace opzero::cuda {
namespace {

using enum op::DataType;

Domain ScheduleOf(const Sample& sample) {
  const Layout layout = Classify(sample.program, sample.geometry);
  return Schedule(sample.program, sample.geometry, layout, ChoosePacking(sample.program, layout),
                  {});
}

TEST(DivisorTest, DividesExactlyAtBothWidths) {
  std::mt19937_64 random(1);
  for (const int bits : {32, 64}) {
    const uint64_t largest = (uint64_t{1} << (bits - 1)) - 1;
    for (uint64_t trial = 1; trial < 20000; ++trial) {
      const uint64_t value = trial < 2000 ? trial : (random() & largest) >> (trial % bits) | 1;
      const Divisor divisor = MakeDivisor(value, bits);
      const uint64_t multiple = largest / value * value;
      for (const uint64_t n : {uint64_t{0}, value - 1, value, multiple - 1, multiple, largest}) {
        const auto high = static_cast<uint64_t>(absl::uint128{n} * divisor.multiplier >> bits);
        ASSERT_EQ((high + n) >> divisor.shift, n / value) << n << " / " << value;
      }
    }
  }
}

TEST(ScheduleTest, OrdinaryRowsAreNotSplit) {
  for (const int64_t rows : {2, 32, 4096}) {
    for (const int64_t length : {2, 77, 4096, 50257, 262144}) {
      EXPECT_EQ(ScheduleOf(SoftmaxSample({rows, length}, 0b10)).parts, 1) << rows << "x" << length;
    }
  }
}

TEST(ScheduleTest, RowsOfUpTo4096StayInRegisters) {
  EXPECT_TRUE(ScheduleOf(SoftmaxSample({4096, 4096}, 0b10)).resident);
  EXPECT_TRUE(ScheduleOf(RmsNormSample(4096, 4096)).resident);
  EXPECT_FALSE(ScheduleOf(SoftmaxSample({4096, 4097}, 0b10)).resident);
}

TEST(ScheduleTest, FewLongRowsFillTheDeviceWithLittleWorkspace) {
  for (const Sample& sample :
       {SumSample(kFloat32, {1 << 24}, 0b1), SumSample(kFloat32, {4096, 4096}, 0b01),
        SumSample(kFloat32, {1 << 22, 3}, 0b01), SumSample(kFloat32, {64, 32, 1 << 14}, 0b101)}) {
    const Domain domain = ScheduleOf(sample);
    EXPECT_GE(domain.blocks * domain.parts, 1024) << sample.name;
    EXPECT_LE(domain.cells * 100, op::NumElements(sample.geometry.extents)) << sample.name;
  }
}

TEST(ScheduleTest, HugeReductionsStayWithinTheGridsLimit) {
  EXPECT_LE(ScheduleOf(SumSample(kFloat32, {int64_t{1} << 44}, 0b1)).parts, 65535);
  EXPECT_LE(ScheduleOf(SumSample(kFloat32, {int64_t{1} << 40, 16}, 0b01)).parts, 65535);
}

TEST(LayoutTest, PositionsBeyond32BitsAreWide) {
  const auto wide = [](const Sample& s) { return Classify(s.program, s.geometry).wide; };
  EXPECT_FALSE(wide(AddSample(kFloat32, 1 << 28)));
  EXPECT_TRUE(wide(AddSample(kFloat32, int64_t{1} << 31)));
  EXPECT_TRUE(wide(EmbeddingSample(2, 4096, 1, 1 << 20)));
}

}  // namespace
}  // namespace opzero::cuda
