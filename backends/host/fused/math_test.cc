// Each primitive and conversion by itself.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/common/testing/math_functions.h"
#include "backends/host/testing/test_kernel.h"
#include "opdev/graph/element.h"

namespace opzero::host {
namespace {

using op::DataType;
using op::Primitive;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

#define OPZ_ENUMERATOR(enumerator, type) DataType::enumerator,
constexpr std::array kTypes = {OPZ_ELEMENT_TYPES(OPZ_ENUMERATOR)};
#undef OPZ_ENUMERATOR

bool IsApproximate(Primitive primitive, DataType dtype) {
  return dtype == DataType::kFloat32 && primitive != Primitive::kRem &&
         op::InfoOf(primitive).cost >= op::PrimitiveCost::kSeries;
}

int32_t LoadRandom(TestKernel& kernel, DataType dtype, std::mt19937_64& random) {
  const int64_t count = kernel.geometry().extents[0];
  return kernel.Load(kernel.AddBuffer(dtype, RandomElements(dtype, count, random)), kernel.Dense());
}

TEST(Math, ExactPrimitivesMatchOnEveryType) {
  std::mt19937_64 random(1);
  for (size_t number = 0; number < std::size(op::kPrimitives); ++number) {
    const auto primitive = static_cast<Primitive>(number);
    if (op::IsConversion(primitive)) continue;
    const bool selects = primitive == Primitive::kSelect;
    for (const DataType dtype : kTypes) {
      if (!op::InfoOf(primitive).types.Contains(dtype) || IsApproximate(primitive, dtype)) continue;
      if (op::kHalfTypes.Contains(dtype) && !selects) continue;
      TestKernel kernel({dtype == DataType::kFloat32 ? 100003 : 2003});
      std::array<int32_t, 3> args = {kNoValue, kNoValue, kNoValue};
      for (int i = 0; i < op::InfoOf(primitive).arity; ++i) {
        args[i] = LoadRandom(kernel, selects && i == 0 ? DataType::kBool : dtype, random);
      }
      kernel.Output(kernel.Apply(primitive, args[0], args[1], args[2]));
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST(Math, EveryCastMatches) {
  std::mt19937_64 random(2);
  for (const DataType from : kTypes) {
    for (const DataType to : kTypes) {
      TestKernel kernel({5003});
      kernel.Output(kernel.Cast(LoadRandom(kernel, from, random), to));
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST(Math, AnInt64BesideATieRoundsOnce) {
  std::vector<int64_t> values;
  for (int top = 25; top < 63; ++top) {
    for (const int digits : {24, std::min(top, 53)}) {
      for (const int64_t halves : {1, 3}) {
        const int64_t tie = (int64_t{1} << top) + (halves << (top - digits));
        for (const int64_t value : {tie - 1, tie, tie + 1})
          values.insert(values.end(), {value, -value});
      }
    }
  }
  TestKernel kernel({std::ssize(values)});
  const int32_t x =
      kernel.Load(kernel.AddBuffer(DataType::kInt64, BytesOf(values)), kernel.Dense());
  for (const DataType to : {DataType::kFloat32, DataType::kFloat64})
    kernel.Output(kernel.Cast(x, to));
  EXPECT_TRUE(kernel.MatchesEvaluator());
}

// Where a processor cannot convert float16, Highway's stand-in loses infinities and NaN.
TEST(Math, EverySixteenBitValueSurvivesCastsLoopsAndRoutines) {
  std::vector<uint16_t> patterns(65536);
  std::iota(patterns.begin(), patterns.end(), 0);
  for (const DataType dtype : {DataType::kFloat16, DataType::kBFloat16}) {
    for (int steps = 0; steps < 3; ++steps) {
      TestKernel kernel({std::ssize(patterns)});
      int32_t value = kernel.Load(kernel.AddBuffer(dtype, BytesOf(patterns)), kernel.Dense());
      if (steps == 0) kernel.Output(kernel.Cast(value, DataType::kFloat32));
      for (int i = 0; i < std::max(steps, 1); ++i) {
        value = kernel.Cast(value, DataType::kFloat32);
        if (steps > 0) value = kernel.Apply(Primitive::kMul, value, kernel.Scalar(1.5F));
        value = kernel.Cast(value, dtype);
      }
      kernel.Output(value);
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST(Math, MovesKeepTheBitsOfEveryNaN) {
  std::vector<uint32_t> patterns(65536);
  for (uint32_t i = 0; i < patterns.size(); ++i) patterns[i] = i * 0x10001;
  for (const DataType dtype : {DataType::kFloat16, DataType::kBFloat16, DataType::kFloat32}) {
    TestKernel kernel({std::ssize(patterns) * 4 / op::SizeOf(dtype)});
    const int32_t x = kernel.Load(kernel.AddBuffer(dtype, BytesOf(patterns)), kernel.Dense());
    const int32_t chosen = kernel.Apply(Primitive::kSelect, kernel.Scalar(true), x, x);
    const int out = kernel.Output(kernel.Cast(chosen, dtype));
    ForEachTarget([&] { EXPECT_TRUE(kernel.Run().buffers[out] == BytesOf(patterns)) << dtype; });
  }
}

std::vector<float> Edges() {
  std::vector<float> edges;
  for (const float edge :
       {0.0F, 1e-45F, 1e-38F, 0.5F, 1.0F, 2.0F, 3.0F, 86.0F, 88.72283F, 88.72284F, 103.97F, 104.0F,
        1e5F, 0x1p24F, 3.4e38F, kInfinity, std::nanf("")}) {
    edges.insert(edges.end(), {edge, -edge});
  }
  return edges;
}

using Columns = std::array<std::vector<float>, 3>;

// Columns past the primitive's arity are ignored.
std::vector<float> Apply(Primitive primitive, const Columns& x) {
  TestKernel kernel({std::ssize(x[0])});
  std::array<int32_t, 3> args = {kNoValue, kNoValue, kNoValue};
  for (int i = 0; i < op::InfoOf(primitive).arity; ++i) {
    args[i] = kernel.Load(kernel.AddBuffer(DataType::kFloat32, BytesOf(x[i])), kernel.Dense());
  }
  const int out = kernel.Output(kernel.Apply(primitive, args[0], args[1], args[2]));
  return ElementsOf<float>(kernel.Run().buffers[out]);
}

TEST(Math, FunctionsMatchTheCLibraryOverTheWholeRange) {
  std::vector<float> range = Edges();
  for (uint64_t bits = 0; bits >> 32 == 0; bits += 10007) {
    range.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  Columns x = {range, range, range};
  std::mt19937_64 random(4);
  std::ranges::shuffle(x[1], random);
  std::ranges::shuffle(x[2], random);
  for (const MathFunction& function : MathFunctions()) {
    ForEachTarget([&] {
      const std::vector<float> y = Apply(function.primitive, x);
      for (size_t i = 0; i < y.size(); ++i) {
        ASSERT_LE(Ulps(y[i], function.exact({x[0][i], x[1][i], x[2][i]})), function.ulps)
            << op::InfoOf(function.primitive).name << " of " << x[0][i] << " gave " << y[i];
      }
    });
  }
}

TEST(Math, ARoundingModeChangesOnlyTheLastBits) {
  std::vector<float> x;
  for (int i = -2000; i < 2000; ++i) x.push_back(0.0103F * static_cast<float>(i) + 0.001F);
  for (const MathFunction& function : MathFunctions()) {
    // Its plain loop is rint, which the mode defines.
    if (function.primitive == Primitive::kRound) continue;
    ForEachTarget([&] {
      const std::vector<float> nearest = Apply(function.primitive, {x, x, x});
      for (const int mode : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}) {
        std::fesetround(mode);
        const std::vector<float> y = Apply(function.primitive, {x, x, x});
        std::fesetround(FE_TONEAREST);
        for (size_t i = 0; i < y.size(); ++i) {
          if (!std::isnormal(nearest[i])) continue;
          ASSERT_LE(Ulps(y[i], nearest[i]), 8)
              << op::InfoOf(function.primitive).name << " of " << x[i] << " in mode " << mode;
        }
      }
    });
  }
}

TEST(Math, ErfReachesOneAndNeverPassesIt) {
  std::vector<float> x = {4, 10, kInfinity};
  for (int i = 0; i < 100000; ++i) x.push_back(3.5F + 0.5e-5F * static_cast<float>(i));
  ForEachTarget([&] {
    const std::vector<float> y = Apply(Primitive::kErf, {x});
    EXPECT_EQ(std::ranges::max(y), 1);
    EXPECT_EQ(std::min({y[0], y[1], y[2]}), 1);
  });
}

TEST(Math, PowIsAccurateAndRightAtTheEdges) {
  std::vector<float> base;
  std::vector<float> exponent;
  for (const float a : Edges()) {
    for (const float b : Edges()) {
      base.push_back(a);
      exponent.push_back(b);
    }
  }
  std::mt19937_64 random(3);
  std::uniform_real_distribution<float> uniform(-40, 40);
  for (int i = 0; i < 50000; ++i) {
    base.push_back(uniform(random));
    exponent.push_back(i % 2 == 0 ? uniform(random) : std::round(uniform(random)));
  }
  ForEachTarget([&] {
    const std::vector<float> y = Apply(Primitive::kPow, {base, exponent});
    for (size_t i = 0; i < y.size(); ++i) {
      ASSERT_LE(Ulps(y[i], std::pow(double{base[i]}, double{exponent[i]})), 1)
          << base[i] << " to the " << exponent[i] << " gave " << y[i];
    }
  });
}

TEST(Math, AResultDependsOnNeitherItsPlaceNorItsNeighbours) {
  std::vector<float> calm(1003);
  for (size_t i = 0; i < calm.size(); ++i) calm[i] = 0.17F * static_cast<float>(i) - 85;
  std::vector<float> mixed;
  for (const float x : calm) mixed.insert(mixed.end(), {x, -1e30F, kInfinity});
  for (const MathFunction& function : MathFunctions()) {
    ForEachTarget([&] {
      const std::vector<float> alone = Apply(function.primitive, {calm, calm, calm});
      const std::vector<float> among = Apply(function.primitive, {mixed, mixed, mixed});
      for (size_t i = 0; i < calm.size(); ++i) {
        ASSERT_EQ(std::bit_cast<uint32_t>(alone[i]), std::bit_cast<uint32_t>(among[3 * i]))
            << op::InfoOf(function.primitive).name << " of " << calm[i];
      }
    });
  }
}

}  // namespace
}  // namespace opzero::host
