#include <cmath>
#include <utility>

#include "tests/harness/harness.h"
#include "tests/harness/simulator.h"
#include "tests/random/reference.h"

namespace harness {
namespace {

using RandomTest = DeviceTest;

const Operator kUniform = OP(aclnnInplaceUniform);
const Operator kNormal = OP(aclnnInplaceNormal);

Arguments Uniform(aclDataType dtype, const Dims& shape, double low, double high, int64_t seed,
                  int64_t offset, Layout layout = kDense) {
  return {Out(ref::Uniform(dtype, shape, low, high, seed, offset), layout), low, high, seed,
          offset};
}

Arguments Normal(aclDataType dtype, const Dims& shape, float mean, float stddev, int64_t seed,
                 int64_t offset, Layout layout = kDense) {
  return {Out(ref::Normal(dtype, shape, mean, stddev, seed, offset), layout), mean, stddev, seed,
          offset};
}

// What the operator itself gives, with no reference involved.
Array Drawn(const Operator& op, aclDataType dtype, int64_t count, double a, double b) {
  const Stream stream;
  Call call(op, {Blank(dtype, {count}), a, b, 2024, 12});
  Succeed(call.Plan());
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  Array values(dtype, {count});
  const size_t bytes = values.bytes().size();
  Succeed(aclrtMemcpy(values.element(0), bytes, call.base(0), bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  return values;
}

// The mean of (x - mean)^power / stddev^power.
double Moment(const Array& values, double mean, double stddev, int power) {
  double sum = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    sum += std::pow((static_cast<double>(values.Get(i).real) - mean) / stddev, power);
  }
  return sum / static_cast<double>(values.size());
}

TEST_F(RandomTest, TheFirstValuesAreThoseOfThePublishedVector) {
  const Array first = Vector(ACL_FLOAT, {0x.6627e8p0, 0x.e169c5p0, 0x.bc57acp0, 0x.9b00dbp0});
  ExpectRuns(kUniform, {Out(first), 0, 1, 0, 0}, {.launches = 2});
}

TEST_F(RandomTest, EveryDtypeAndLength) {
  for (const aclDataType dtype : ref::kFloatTypes) {
    for (const int64_t length : {0, 1, 2, 3, 4, 5, 1023, 1025, 20011}) {
      ExpectRuns(kUniform, Uniform(dtype, {length}, -0.3, 7.1, 42, 8));
      ExpectRuns(kNormal, Normal(dtype, {length}, 1.5F, 0.25F, 42, 8));
    }
  }
  ExpectRuns(kUniform, Uniform(ACL_FLOAT, {}, 0, 1, 1, 0));
}

TEST_F(RandomTest, StridesChangeNoValue) {
  for (const Layout layout : kAllLayouts) {
    ExpectRuns(kUniform, Uniform(ACL_FLOAT, {5, 1, 7, 9}, -1, 1, 7, 4, layout));
    ExpectRuns(kNormal, Normal(ACL_FLOAT, {5, 1, 7, 9}, 0, 1, 7, 4, layout));
  }
}

TEST_F(RandomTest, AllBitsOfSeedAndOffsetCountAndCompileNothing) {
  ExpectRuns(kUniform, Uniform(ACL_FLOAT, {9}, 0, 1, 0, 0));
  const uint64_t compilations = SimulatedCompilations();
  for (const int64_t number : {int64_t{1}, int64_t{1} << 32, INT64_MIN, int64_t{-1}}) {
    ExpectRuns(kUniform, Uniform(ACL_FLOAT, {9}, 0, 1, number, 0));
    ExpectRuns(kUniform, Uniform(ACL_FLOAT, {9}, 2, 5, 0, number));
  }
  EXPECT_EQ(SimulatedCompilations(), compilations);
}

TEST_F(RandomTest, RoundingNeverLeavesTheRange) {
  if (!Computes()) GTEST_SKIP() << "legacy writes nothing";
  for (const aclDataType dtype : ref::kFloatTypes) {
    const double step = ref::Epsilon(dtype);
    for (const auto& [low, high] : {std::pair(0.0, 1.0),
                                    {1, 1 + step},
                                    {1 + step / 4, 1 + 2.75 * step},
                                    {-1 - 2 * step, -1},
                                    {-1e-7, 0},
                                    {-65504, 65504}}) {
      const Array values = Drawn(kUniform, dtype, 4096, low, high);
      for (int64_t i = 0; i < values.size(); ++i) {
        ASSERT_TRUE(values.Get(i).real >= low && values.Get(i).real < high)
            << values.Get(i) << " of " << ref::NameOf(dtype) << " for " << low << ", " << high;
      }
    }
  }
}

TEST_F(RandomTest, NoSpreadGivesAConstant) {
  const Array expected(ACL_FLOAT16, {7}, {0.1F});
  ExpectRuns(kUniform, {Out(expected), 0.1, 0.1, 3, 0});
  ExpectRuns(kNormal, {Out(expected), 0.1F, 0, 3, 0});
}

// Each bound is five standard errors of its estimate.
TEST_F(RandomTest, Moments) {
  if (!Computes()) GTEST_SKIP() << "legacy writes nothing";
  constexpr int64_t kCount = 200000;
  const auto bound = [](double variance) { return 5 * std::sqrt(variance / kCount); };
  for (const aclDataType dtype : ref::kFloatTypes) {
    SCOPED_TRACE(ref::NameOf(dtype));
    const Array normal = Drawn(kNormal, dtype, kCount, -2, 3);
    EXPECT_NEAR(Moment(normal, -2, 3, 1), 0, bound(1));
    EXPECT_NEAR(Moment(normal, -2, 3, 2), 1, bound(2));
    EXPECT_NEAR(Moment(normal, -2, 3, 3), 0, bound(15));
    EXPECT_NEAR(Moment(normal, -2, 3, 4), 3, bound(96));
    const Array uniform = Drawn(kUniform, dtype, kCount, -2, 4);
    EXPECT_NEAR(Moment(uniform, 1, 3, 1), 0, bound(1.0 / 3));
    EXPECT_NEAR(Moment(uniform, 1, 3, 2), 1.0 / 3, bound(4.0 / 45));
  }
}

TEST_F(RandomTest, BadArguments) {
  const Tensor x = Blank(ACL_FLOAT, {3});
  const Tensor half = Blank(ACL_FLOAT16, {3});
  ExpectRefused(kUniform, {x, 2, 1, 0, 0}, {"low", "2", "high", "1"});
  ExpectRefused(kUniform, {x, kNan, 1, 0, 0}, {"low", "nan"});
  ExpectRefused(kUniform, {x, 0, kInf, 0, 0}, {"high", "inf"});
  ExpectRefused(kUniform, {x, -3e38, 3e38, 0, 0}, {"high - low", "float32"});
  ExpectRefused(kUniform, {half, 0, 70000, 0, 0}, {"high", "70000", "float16"});
  ExpectRefused(kUniform, {half, 2048.5, 2050, 0, 0}, {"no value", "float16"});
  ExpectRefused(kNormal, {x, 0, -1, 0, 0}, {"stddev", "-1"});
  ExpectRefused(kNormal, {x, 0, kNan, 0, 0}, {"stddev", "nan"});
  ExpectRefused(kNormal, {x, kInf, 1, 0, 0}, {"mean", "inf"});
  for (const Operator& op : {kUniform, kNormal}) {
    ExpectTypeRefused(op, {Blank(ACL_INT32, {3}), 0, 1, 0, 0}, {"x", "int32"});
    ExpectRefused(op, {x.Expanded({2, 3}), 0, 1, 0, 0}, {"x"});
    ExpectNullsRefused(op, {x, 0, 1, 0, 0}, {"x", "", "", "", ""});
  }
}

}  // namespace
}  // namespace harness
