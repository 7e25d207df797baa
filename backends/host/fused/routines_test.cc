// The compiled tier, beside the interpreter as its oracle.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/common/testing/math_functions.h"
#include "backends/host/loops/loop.h"
#include "backends/host/testing/new_code.h"
#include "backends/host/testing/test_kernel.h"

namespace opzero::host {
namespace {

using enum op::DataType;
using enum op::Primitive;

class Routines : public testing::Test {
 protected:
  void SetUp() override {
    if (SimdLanes() == 1) GTEST_SKIP() << "the compiled tier needs AVX2";
  }

  static int32_t Load(TestKernel& kernel, const std::vector<float>& x) {
    return kernel.Load(kernel.AddBuffer(kFloat32, BytesOf(x)), kernel.Dense());
  }

  int32_t LoadRandom(TestKernel& kernel, op::DataType dtype, const Access& access) {
    const int64_t count = op::NumElements(kernel.geometry().extents);
    return kernel.Load(kernel.AddBuffer(dtype, RandomElements(dtype, count, random_)), access);
  }

  static void ExpectTiersAgree(const TestKernel& kernel, int out) {
    ForEachTarget([&] {
      const int64_t before = CodeLoads();
      const Bytes compiled = kernel.Run().buffers[out];
      EXPECT_EQ(CodeLoads() > before, SimdLanes() > 1);
      const NoNewCode forbidden;
      EXPECT_TRUE(SameElements(compiled, kernel.Run().buffers[out], kFloat32))
          << ToString(kernel.program());
    });
  }

  // Spread over every exponent, with NaNs of many payloads.
  static std::vector<float> WholeRange() {
    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    std::vector<float> x = {0.0F, -0.0F, kInfinity, -kInfinity};
    for (uint64_t bits = 0; bits >> 32 == 0; bits += 20011) {
      x.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    }
    return x;
  }

  std::mt19937_64 random_{1};
};

TEST_F(Routines, GiveEachFunctionTheInterpretersBits) {
  const std::vector<float> range = WholeRange();
  for (const MathFunction& function : MathFunctions()) {
    if (op::InfoOf(function.primitive).arity > 1) continue;
    TestKernel kernel({std::ssize(range)});
    const int32_t x = kernel.Apply(kNeg, Load(kernel, range));
    ExpectTiersAgree(kernel, kernel.Output(kernel.Apply(function.primitive, x)));
  }
}

TEST_F(Routines, KeepTheBitsOfAnExpOfWhatLiesBelowItsMaximum) {
  std::vector<float> x;
  for (const float each : WholeRange()) x.insert(x.end(), {each, 0, -100});
  TestKernel kernel({std::ssize(x) / 3, 3}, 0b10);
  const int32_t load = Load(kernel, x);
  const int32_t below = kernel.Apply(kSub, load, kernel.Reduce(kMax, load));
  ExpectTiersAgree(kernel, kernel.Output(kernel.Apply(kExp, below)));
}

TEST_F(Routines, SplitLongFormulasOfFunctions) {
  std::vector<float> x(1003);
  for (float& each : x) each = std::normal_distribution<float>()(random_);
  TestKernel kernel({std::ssize(x)});
  std::vector<int32_t> values = {Load(kernel, x)};
  for (int i = 0; i < 40; ++i) {
    const int32_t sum = kernel.Apply(kSub, values.back(), values[random_() % values.size()]);
    values.push_back(kernel.Apply(std::array{kTanh, kErf, kAtan, kSin, kErfc}[i % 5], sum));
  }
  ExpectTiersAgree(kernel, kernel.Output(values.back()));
}

// More values than the processor has registers, and more operands than one loop takes.
TEST_F(Routines, HoldManyValuesAndOperands) {
  for (const int count : {3, 5, 9, 15, 40}) {
    TestKernel kernel({5, 67});
    std::vector<int32_t> values;
    for (int i = 0; i < count; ++i) {
      const op::DataType dtype = std::array{kFloat32, kFloat32, kFloat16, kBFloat16, kBool}[i % 5];
      const Access access = i % 3 == 1 ? Access{.strides = {1, 0}} : kernel.Dense();
      values.push_back(kernel.Cast(LoadRandom(kernel, dtype, access), kFloat32));
    }
    for (int i = 0; i < 2 * count; ++i) {
      const auto any = [&] { return values[random_() % count]; };
      const int32_t a = values[i % count];
      const int32_t b = any();
      const int32_t c = any();
      values[i % count] = i % 2 == 0 ? kernel.Apply(kFma, a, b, c)
                                     : kernel.Apply(kSelect, kernel.Apply(kLess, a, b), c, a);
    }
    for (const int32_t value : values) kernel.Output(value);
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

// Whole numbers, so that the sums are exact in any order.
TEST_F(Routines, SumRowsOfEveryLength) {
  std::vector<int64_t> lengths(70);
  std::iota(lengths.begin(), lengths.end(), 22);
  lengths.insert(lengths.end(), {1023, 1031, 2500, 16385, 40003});
  for (const int64_t length : lengths) {
    std::vector<float> x(3 * (length + 1));
    for (float& each : x) each = static_cast<float>(random_() % 7) - 3;
    for (const op::AxisSet axes : {0b10, 0b11}) {
      TestKernel kernel({3, length}, axes);
      const int buffer = kernel.AddBuffer(kFloat32, BytesOf(x));
      const int32_t left = kernel.Apply(kSub, kernel.Load(buffer, {.strides = {length + 1, 1}}),
                                        kernel.Load(buffer, {.strides = {1, 0}}));
      for (const int32_t term : {left, kernel.Apply(kMul, left, left), kernel.Apply(kAbs, left)}) {
        kernel.Output(kernel.Reduce(kAdd, term), Level::kRow);
      }
      ASSERT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

// Equal terms are the worst case, since their roundings do not cancel: each level of 32 additions
// may lose 3e-7, and there are three.
TEST_F(Routines, KeepLongSumsAccurate) {
  for (const int64_t length : {16000, 3 << 20}) {
    TestKernel kernel({2, length}, 0b10);
    const int32_t terms = kernel.Apply(kAbs, Load(kernel, std::vector<float>(2 * length, -0.1F)));
    const int out = kernel.Output(kernel.Reduce(kAdd, terms), Level::kRow);
    const double exact = static_cast<double>(length) * 0.1F;
    EXPECT_NEAR(ElementsOf<float>(kernel.Run().buffers[out])[1], exact, 1e-6 * exact);
  }
}

TEST_F(Routines, AreCompiledOnceForAllSizes) {
  const auto of_length = [this](int64_t length) {
    TestKernel kernel({length});
    kernel.Output(
        kernel.Apply(kNeg, kernel.Apply(kAbs, LoadRandom(kernel, kFloat32, kernel.Dense()))));
    return kernel;
  };
  const TestKernel first = of_length(1000);
  const auto compiled = ActiveBackend().Compile(first.program());
  const auto bound = compiled->Bind(first.geometry());
  const int64_t before = CodeLoads();
  of_length(777).Run();
  EXPECT_EQ(CodeLoads(), before);
}

}  // namespace
}  // namespace opzero::host
