// Large kernels, threads, and what the back end promises besides values.
#include "opdev/backend/backend.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>
#include <numeric>
#include <thread>
#include <vector>

#include "backends/host/testing/test_kernel.h"
#include "opdev/graph/element.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  ++allocations;
  return std::aligned_alloc(static_cast<size_t>(alignment), bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace opzero::host {
namespace {

using enum op::DataType;
using enum op::Primitive;

class HostBackend : public testing::Test {
 protected:
  // More than divides most sizes, whatever the machine has.
  HostBackend() { omp_set_num_threads(3); }

  // A short random pattern over and over, with one element to spare.
  int RandomBuffer(TestKernel& kernel, op::DataType dtype, int64_t count) {
    const Bytes pattern = RandomElements(dtype, 10007, random_);
    Bytes bytes;
    while (std::ssize(bytes) <= count * op::SizeOf(dtype)) {
      bytes.insert(bytes.end(), pattern.begin(), pattern.end());
    }
    return kernel.AddBuffer(dtype, bytes);
  }

  size_t Below(size_t bound) { return random_() % bound; }

  std::vector<float> Uniform(int64_t count) {
    std::vector<float> values(count);
    std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>()(random_); });
    return values;
  }

  static TestKernel Sum(const op::Shape& extents, op::AxisSet axes, const std::vector<float>& x) {
    TestKernel kernel(extents, axes);
    const int32_t load = kernel.Load(kernel.AddBuffer(kFloat32, BytesOf(x)), kernel.Dense());
    kernel.Output(kernel.Reduce(kAdd, load), Level::kRow);
    return kernel;
  }

  static TestKernel Softmax(int64_t rows, int64_t cols, const std::vector<float>& logits) {
    TestKernel kernel({rows, cols}, 0b10);
    const int32_t x = kernel.Load(kernel.AddBuffer(kFloat32, BytesOf(logits)), kernel.Dense());
    const int32_t e = kernel.Apply(kExp, kernel.Apply(kSub, x, kernel.Reduce(kMax, x)));
    kernel.Output(kernel.Apply(kDiv, e, kernel.Reduce(kAdd, e)));
    return kernel;
  }

 private:
  std::mt19937_64 random_{1};
};

// Enough float32 to be streamed on any processor.
constexpr int64_t kStreamed = 29 << 18;

TEST_F(HostBackend, StreamsLargeOutputsAtAnyAlignment) {
  constexpr int64_t kRows = kStreamed / 1459;
  constexpr int64_t kCols = 1459;
  for (const bool transposed : {false, true}) {
    TestKernel kernel({kRows, kCols});
    const Access in{.strides = transposed ? op::Strides{1, kRows} : op::Strides{kCols + 3, 1}};
    const int32_t x = kernel.Load(RandomBuffer(kernel, kFloat32, kRows * (kCols + 3)), in);
    kernel.Store(RandomBuffer(kernel, kFloat32, kRows * kCols),
                 {.offset = 1, .strides = {kCols, 1}}, kernel.Apply(kNeg, x));
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

TEST_F(HostBackend, StreamsHalfWordsFromLargePanels) {
  constexpr int64_t kRows = 2 * kStreamed / 2051;
  constexpr int64_t kCols = 2051;
  TestKernel kernel({kRows, kCols});
  const int32_t x =
      kernel.Load(RandomBuffer(kernel, kFloat64, kRows * kCols), {.strides = {1, kRows}});
  kernel.Output(kernel.Cast(kernel.Cast(x, kFloat32), kFloat16));
  EXPECT_TRUE(kernel.MatchesEvaluator());
}

TEST_F(HostBackend, FormulasOfEveryLengthInPlaceAndNot) {
  for (const auto& [rows, cols] : {std::pair{1, 5}, {1, 333}, {21, 49}, {9, 128}, {5, 300}}) {
    for (int length = 1; length <= 40; length += length < 8 ? 1 : 8) {
      TestKernel kernel({rows, cols});
      const auto load = [&](const op::Strides& strides) {
        return kernel.Load(RandomBuffer(kernel, kFloat32, int64_t{rows} * cols),
                           {.strides = strides});
      };
      const std::array operands = {load({0, 1}), load({1, 0}), load({cols, 1}),
                                   kernel.Scalar(0.3F)};
      const int buffer = RandomBuffer(kernel, kFloat32, int64_t{rows} * (cols + 1));
      const Access access{.strides = {cols + length % 3 / 2, 1}};
      int32_t value = kernel.Load(buffer, access);
      for (int i = 0; i < length; ++i) {
        const int32_t other = Below(8) == 0 ? value : operands[Below(4)];
        value = kernel.Apply(std::array{kAdd, kMul, kSub}[Below(3)], value, other);
      }
      if (length % 2 == 0) {
        kernel.Store(buffer, access, value);
      } else {
        kernel.Output(value);
      }
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST_F(HostBackend, RoutinesStreamRowsOfAnyLength) {
  for (const int64_t cols : {49, 1024}) {
    const int64_t rows = kStreamed / cols;
    TestKernel kernel({rows, cols});
    const int32_t x = kernel.Load(RandomBuffer(kernel, kFloat32, rows * cols), kernel.Dense());
    const int32_t y = kernel.Load(RandomBuffer(kernel, kFloat32, rows), {.strides = {1, 0}});
    kernel.Output(kernel.Apply(kMul, kernel.Apply(kSub, x, y), x));
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

TEST_F(HostBackend, PadsRowsOfEveryModeAndSize) {
  using enum PadMode;
  const auto check = [&](op::DataType dtype, PadMode mode, int64_t planes, int64_t width,
                         int64_t gap) {
    const int64_t left = Below(4);
    const int64_t cols = left + width + Below(3);
    TestKernel kernel({planes, 7, cols});
    Access in = {.offset = 1, .strides = {5 * width, width, 1}};
    in.pads[1] = {mode, -1, 1, 5};
    if (cols > width) in.pads[2] = {mode, -left, 1, width};
    const int32_t fill = mode == kConstant ? kernel.Scalar(op::Scalar(3).To(dtype)) : kNoValue;
    const int32_t x =
        kernel.Load(RandomBuffer(kernel, dtype, planes * 5 * width), in, Level::kElement, fill);
    kernel.Store(RandomBuffer(kernel, dtype, planes * 7 * (cols + gap)),
                 {.offset = 1, .strides = {7 * (cols + gap), cols + gap, 1}}, x);
    EXPECT_TRUE(kernel.MatchesEvaluator());
  };
  for (const op::DataType dtype : {kUInt8, kFloat16, kFloat32, kInt64, kComplex128}) {
    for (const PadMode mode : {kConstant, kEdge, kReflect, kSymmetric, kCircular}) {
      check(dtype, mode, 1 + Below(90), 4 + Below(200), Below(2));
    }
  }
  check(kComplex128, kReflect, kStreamed / 4 / (7 * 5), 5, 0);
  check(kComplex128, kConstant, kStreamed / 4 / (7 * 120), 120, 0);
}

TEST_F(HostBackend, HoistsWhatChangesAlongFewAxes) {
  for (const op::Strides& strides : {op::Strides{0, 1, 0}, {0, 0, -1}, {40, 0, 1}, {0, 0, 0}}) {
    TestKernel kernel({30, 37, 40});
    const auto load = [&](op::DataType dtype) {
      return kernel.Cast(
          kernel.Load(RandomBuffer(kernel, dtype, 1300), {.offset = 50, .strides = strides}),
          kFloat32);
    };
    const int32_t root =
        kernel.Apply(kSqrt, kernel.Apply(kAdd, load(kFloat16), kernel.Scalar(2.0F)));
    const int32_t x = kernel.Load(RandomBuffer(kernel, kFloat32, 44400), kernel.Dense());
    const int32_t shifted = kernel.Apply(kAdd, x, kernel.Apply(kNeg, root));
    kernel.Output(kernel.Apply(kMul, shifted, kernel.Apply(kDiv, load(kFloat32), root)));
    kernel.Output(root);
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

TEST_F(HostBackend, HoistsNothingThatMerelyComesEarlier) {
  for (const bool reduces : {false, true}) {
    TestKernel kernel({8, 64, 64}, reduces ? 0b001 : 0);
    const int buffer = kernel.AddBuffer(kFloat32, BytesOf(Uniform(32768)));
    const int32_t x = kernel.Load(buffer, kernel.Dense());
    // Transposed, and at an address that nothing may read.
    const Access outside{.offset = int64_t{1} << 40, .strides = {0, 1, 64}, .outside = true};
    const int32_t fill = kernel.Load(buffer, outside, Level::kElement, kernel.Scalar(3.0F));
    int32_t earlier = kernel.Apply(kAdd, kernel.Apply(kMul, x, kernel.Scalar(0.5F)), fill);
    if (reduces) earlier = kernel.Reduce(kMax, earlier);
    const int32_t weight =
        kernel.Apply(kAdd, kernel.Load(buffer, {.strides = {0, 64, 1}}), kernel.Scalar(1.0F));
    kernel.Output(kernel.Apply(kMul, kernel.Apply(kSub, x, earlier), weight));
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

TEST_F(HostBackend, ReducesGroupsOfChannelsThatLieLast) {
  for (const op::Shape& extents :
       {op::Shape{2, 700, 32, 2}, {1, 3, 3, 3}, {3, 70, 32, 10}, {2, 5, 31, 100}, {1, 900, 9, 7}}) {
    for (const op::DataType dtype : {kFloat32, kInt64}) {
      TestKernel kernel(extents, 0b1010);
      const auto load = [&](const Access& access, Level level) {
        const int buffer = RandomBuffer(kernel, kInt8, op::NumElements(extents));
        return kernel.Cast(kernel.Load(buffer, access, level), dtype);
      };
      const int32_t x = load(kernel.Dense(), Level::kElement);
      const int32_t sum =
          kernel.Apply(kAdd, kernel.Reduce(kAdd, x), load(kernel.Dense(Level::kRow), Level::kRow));
      const int32_t centred = kernel.Apply(kSub, x, sum);
      const int32_t most = kernel.Reduce(kMax, centred);
      const int32_t weight = load({.strides = {0, 0, extents[3], 1}}, Level::kElement);
      kernel.Output(sum, Level::kRow);
      kernel.Output(kernel.Apply(kAdd, kernel.Apply(kMul, centred, most), weight));
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST_F(HostBackend, SumsWideColumnsWhereTheyLie) {
  for (const auto& [rows, cols] : {std::pair{4, 256}, {135, 301}, {7, 4097}, {70, 9000}}) {
    for (const int gap : {0, 5}) {
      std::vector<float> x(int64_t{rows} * (cols + gap));
      std::ranges::generate(x, [&] { return static_cast<float>(Below(100)); });
      TestKernel kernel({rows, cols}, 0b01);
      const int32_t load =
          kernel.Load(kernel.AddBuffer(kFloat32, BytesOf(x)), {.strides = {cols + gap, 1}});
      kernel.Output(kernel.Reduce(kAdd, load), Level::kRow);
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST_F(HostBackend, SumsSixteenBitFloatsWhereTheyLie) {
  for (const auto& [rows, cols] :
       {std::pair{1, 1}, {50, 3}, {9, 17}, {135, 301}, {7, 4097}, {2, 70001}}) {
    for (const op::Strides& strides : {op::Strides{cols, 1}, {cols + 5, 1}, {1, 0}, {0, 0}}) {
      for (const op::AxisSet axes : {0b01, 0b10, 0b11}) {
        const bool half = Below(2) == 0;
        // 1, 1.5, 2 and 3, whose sums are exact in any order.
        std::vector<uint16_t> x(int64_t{rows} * (cols + 5));
        std::ranges::generate(
            x, [&] { return half ? 0x3C00 + 0x200 * Below(4) : 0x3F80 + 0x40 * Below(4); });
        TestKernel kernel({rows, cols}, axes);
        const int32_t load = kernel.Load(kernel.AddBuffer(half ? kFloat16 : kBFloat16, BytesOf(x)),
                                         {.strides = strides});
        kernel.Output(kernel.Reduce(kAdd, kernel.Cast(load, kFloat32)), Level::kRow);
        EXPECT_TRUE(kernel.MatchesEvaluator()) << rows << " by " << cols << ", axes " << axes;
      }
    }
  }
}

TEST_F(HostBackend, SumsSquaresWhereTheyLie) {
  for (const auto& [rows, cols] :
       {std::pair{1, 1}, {50, 3}, {9, 17}, {135, 301}, {7, 4097}, {2, 70001}}) {
    // Whole numbers, so that the sums are exact in any order.
    std::vector<float> x(int64_t{rows} * (cols + 5));
    std::ranges::generate(x, [&] { return static_cast<float>(Below(7)) - 3; });
    std::vector<element::Half> halves(x.size());
    std::ranges::transform(x, halves.begin(), element::Cast<element::Half, float>);
    for (const op::Strides& strides : {op::Strides{cols, 1}, {cols + 5, 1}, {1, 0}, {0, 0}}) {
      for (const op::AxisSet axes : {0b01, 0b10, 0b11}) {
        TestKernel kernel({rows, cols}, axes);
        const int buffer = Below(2) == 0 ? kernel.AddBuffer(kFloat16, BytesOf(halves))
                                         : kernel.AddBuffer(kFloat32, BytesOf(x));
        const int32_t root = kernel.Cast(kernel.Load(buffer, {.strides = strides}), kFloat32);
        kernel.Output(kernel.Reduce(kAdd, kernel.Apply(kMul, root, root)), Level::kRow);
        EXPECT_TRUE(kernel.MatchesEvaluator()) << rows << " by " << cols << ", axes " << axes;
      }
    }
  }
}

TEST_F(HostBackend, GathersAlongRowsPastNegativeAndBadIndices) {
  constexpr int64_t kRows = 50;
  constexpr int64_t kCols = 39;
  // In the long rows, the indices cluster.
  for (const int64_t length : {100, 2000}) {
    std::vector<int64_t> indices(kRows * kCols);
    std::ranges::generate(indices, [&] { return static_cast<int64_t>(Below(104)) - 2; });
    indices[kCols + 5] = length;
    TestKernel kernel({kRows, kCols});
    const int32_t index = kernel.Load(kernel.AddBuffer(kInt64, BytesOf(indices)), kernel.Dense());
    kernel.Output(kernel.Gather(RandomBuffer(kernel, kFloat32, kRows * length),
                                {.strides = {length, 0}, .gather = {1, length, true, 7}}, index));
    EXPECT_TRUE(kernel.MatchesEvaluator());
  }
}

TEST_F(HostBackend, GathersShortRowsByIndicesOfAnyStride) {
  constexpr int64_t kRows = 333;
  constexpr int64_t kLength = 100;
  for (const int64_t cols : {3, 32}) {
    for (const int64_t stride : {1, 3, -2, 0}) {
      // With no slack, so that a sanitizer sees any look past the last row's index.
      const int64_t span = std::abs(stride) * (kRows - 1);
      std::vector<int32_t> indices(span + 1);
      std::ranges::generate(indices, [&] { return static_cast<int32_t>(Below(104)) - 2; });
      TestKernel kernel({kRows, cols});
      const int32_t index = kernel.Load(kernel.AddBuffer(kInt32, BytesOf(indices)),
                                        {.offset = stride < 0 ? span : 0, .strides = {stride, 0}});
      kernel.Output(kernel.Gather(RandomBuffer(kernel, kFloat32, kLength * cols),
                                  {.strides = {0, 1}, .gather = {cols, kLength, true, 7}}, index));
      EXPECT_TRUE(kernel.MatchesEvaluator()) << cols << " columns, stride " << stride;
    }
  }
}

TEST_F(HostBackend, StreamsGatheredRowsThatEndInsideALine) {
  constexpr int64_t kCols = 37;
  constexpr int64_t kLength = 100;
  std::vector<int64_t> indices(kStreamed / 4 / kCols);
  std::ranges::generate(indices, [&] { return static_cast<int64_t>(Below(104)) - 2; });
  TestKernel kernel({std::ssize(indices), kCols});
  const int32_t index =
      kernel.Load(kernel.AddBuffer(kInt64, BytesOf(indices)), {.strides = {1, 0}});
  kernel.Output(kernel.Gather(RandomBuffer(kernel, kComplex128, kLength * kCols),
                              {.strides = {0, 1}, .gather = {kCols, kLength, true, 7}}, index));
  EXPECT_TRUE(kernel.MatchesEvaluator());
}

TEST_F(HostBackend, AMaximumSeesEveryNaNAndTheSignOfZero) {
  constexpr int64_t kLength = 77;
  for (const auto& [rest, odd] :
       {std::pair{-1.0F, 5.0F}, {1.0F, NAN}, {-0.0F, 0.0F}, {0.0F, -0.0F}}) {
    for (int64_t place = 0; place < kLength; ++place) {
      std::vector<float> x(3 * kLength, rest);
      x[kLength + place] = odd;
      TestKernel kernel({3, kLength}, 0b10);
      const int32_t load = kernel.Load(kernel.AddBuffer(kFloat32, BytesOf(x)), kernel.Dense());
      kernel.Output(kernel.Reduce(kMax, load), Level::kRow);
      ASSERT_TRUE(kernel.MatchesEvaluator()) << place;
    }
  }
}

TEST_F(HostBackend, TransposesElementsOfEverySize) {
  for (const op::DataType dtype : {kUInt8, kFloat16, kFloat32, kInt64, kComplex128}) {
    for (const auto& [rows, cols] : {std::pair{531, 40}, {70, 1100}, {16, 32}}) {
      TestKernel kernel({2, rows, cols});
      kernel.Output(kernel.Load(RandomBuffer(kernel, dtype, int64_t{2} * rows * cols),
                                {.strides = {int64_t{rows} * cols, 1, rows}}));
      EXPECT_TRUE(kernel.MatchesEvaluator());
    }
  }
}

TEST_F(HostBackend, LongSumsStayAccurate) {
  constexpr int64_t kCount = 3 << 21;
  const std::vector<float> x = Uniform(kCount);
  for (const int64_t width : {1, 3, 384}) {
    std::vector<double> exact(width);
    for (int64_t i = 0; i < kCount; ++i) exact[i % width] += x[i];
    const TestKernel kernel = width == 1 ? Sum({kCount}, 1, x) : Sum({kCount / width, width}, 1, x);
    ForEachTarget([&] {
      const std::vector<float> sums = ElementsOf<float>(kernel.Run().buffers[1]);
      for (int64_t i = 0; i < width; ++i) ASSERT_NEAR(sums[i], exact[i], 5e-7 * exact[i]) << width;
    });
  }
}

TEST_F(HostBackend, EqualRowsHaveEqualSums) {
  for (const int64_t length : {7, 100, 1000, 40000}) {
    const std::vector<float> row = Uniform(length);
    std::vector<float> x;
    for (int i = 0; i < 11; ++i) x.insert(x.end(), row.begin(), row.end());
    const std::vector<float> sums = ElementsOf<float>(Sum({11, length}, 0b10, x).Run().buffers[1]);
    EXPECT_THAT(sums, testing::Each(sums[0]));
  }
}

TEST_F(HostBackend, SoftmaxOfShortLongAndSharedRows) {
  for (const auto& [rows, cols] : {std::pair{301, 3}, {301, 33}, {7, 5000}, {2, 300001}}) {
    const std::vector<float> x = Uniform(int64_t{rows} * cols);
    const TestKernel kernel = Softmax(rows, cols, x);
    ForEachTarget([&] {
      const std::vector<float> y = ElementsOf<float>(kernel.Run().buffers[1]);
      for (int64_t first = 0; first < std::ssize(x); first += cols) {
        double total = 0;
        for (int64_t i = first; i < first + cols; ++i) total += std::exp(double{x[i]});
        for (int64_t i = first; i < first + cols; ++i) {
          ASSERT_NEAR(y[i] * total / std::exp(double{x[i]}), 1, 1e-6) << cols;
        }
      }
    });
  }
}

TEST_F(HostBackend, ATableGivesTheBitsOfTheStepsItReplaces) {
  constexpr int64_t kLarge = (1 << 20) + 5;
  constexpr int64_t kSmall = 65536;
  std::vector<uint16_t> keys(kLarge);
  std::iota(keys.begin(), keys.end(), 0);
  const auto run = [&](int64_t count, op::DataType in, op::DataType out, float scale) {
    TestKernel kernel({count});
    const int32_t x =
        kernel.Cast(kernel.Load(kernel.AddBuffer(in, BytesOf(keys)), kernel.Dense()), kFloat32);
    const int32_t e = kernel.Apply(kExp, kernel.Apply(kMul, x, kernel.Scalar(scale)));
    const int32_t y = kernel.Apply(kDiv, x, kernel.Apply(kAdd, e, kernel.Scalar(1.0F)));
    kernel.Output(kernel.Cast(y, out));
    return kernel.Run().buffers[1];
  };
  float scale = -1;
  for (const auto& [in, out] :
       {std::pair{kBFloat16, kBFloat16}, {kFloat16, kFloat32}, {kInt16, kInt8}}) {
    const Bytes direct = run(kSmall, in, out, scale);
    const Bytes looked_up = run(kLarge, in, out, scale);
    for (size_t i = 0; i < looked_up.size(); ++i) {
      ASSERT_EQ(looked_up[i], direct[i % direct.size()]) << in << " byte " << i;
    }
    scale *= 1.7F;
  }
}

TEST_F(HostBackend, PositionsAndCountsPassThirtyTwoBits) {
  constexpr int64_t kFar = int64_t{1} << 31;
  constexpr size_t kBytes = 2 * kFar + 4;
  void* memory = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  for (int i = 0; i < 12; ++i) static_cast<uint8_t*>(memory)[i / 4 * kFar + i % 4] = i;
  TestKernel copy({3, 4});
  copy.Output(copy.Load(copy.AddBuffer(kUInt8, {}), {.strides = {kFar, 1}}));
  std::array<uint8_t, 12> out{};
  const std::array<void*, 2> addresses = {memory, out.data()};
  ActiveBackend().Compile(copy.program())->Bind(copy.geometry())->Run({{.addresses = addresses}});
  munmap(memory, kBytes);
  EXPECT_THAT(out, testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));

  TestKernel sum({2 * kFar + 3}, 1);
  const int32_t one = sum.Load(sum.AddBuffer(kUInt8, {std::byte{1}}), {.strides = {0}});
  sum.Output(sum.Reduce(kAdd, sum.Cast(one, kInt64)), Level::kRow);
  EXPECT_THAT(ElementsOf<int64_t>(sum.Run().buffers[1]), testing::ElementsAre(2 * kFar + 3));
}

TEST_F(HostBackend, SameBitsFromAnyThreadRegionOrProcess) {
  const TestKernel kernel = Softmax(2, 300001, Uniform(600002));
  const auto compiled = ActiveBackend().Compile(kernel.program());
  const auto bound = compiled->Bind(kernel.geometry());
  const Bytes expected = kernel.Run(*bound).buffers[1];
  const auto matches = [&] { return kernel.Run(*bound).buffers[1] == expected; };
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) thread = std::jthread([&] { EXPECT_TRUE(matches()); });
  }
#pragma omp parallel num_threads(2)
  EXPECT_TRUE(matches());
  EXPECT_EXIT(
      {
        alarm(20);
        _exit(matches() ? 0 : 1);
      },
      testing::ExitedWithCode(0), "");
}

TEST_F(HostBackend, DoesNotAllocateOnceWarm) {
  for (const auto& [rows, cols] : {std::pair{2, 16}, {300, 1000}, {2, 150000}}) {
    std::vector<float> x = Uniform(int64_t{rows} * cols);
    std::vector<float> y(x.size());
    const TestKernel kernel = Softmax(rows, cols, x);
    const auto compiled = ActiveBackend().Compile(kernel.program());
    const auto bound = compiled->Bind(kernel.geometry());
    const std::array<void*, 2> addresses = {x.data(), y.data()};
    bound->Run({{.addresses = addresses}});
    const int64_t before = allocations;
    bound->Run({{.addresses = addresses}});
    EXPECT_EQ(allocations, before);
    EXPECT_EQ(bound->workspace_size(), 0);
    EXPECT_EQ(bound->launch_count(), 1);
  }
}

TEST_F(HostBackend, RefusesOnlyWhatNeedsTooManyRegisters) {
  const auto chain = [](bool all_at_once) {
    TestKernel kernel({100});
    std::vector<int32_t> terms = {kernel.Position(Opcode::kIndex, kernel.Dense(), Level::kElement)};
    for (int i = 0; i < 500; ++i) terms.push_back(kernel.Apply(kAdd, terms.back(), terms[0]));
    int32_t result = terms.back();
    for (size_t i = 0; all_at_once && i < terms.size(); ++i) {
      result = kernel.Apply(kXor, result, terms[i]);
    }
    kernel.Output(result);
    return kernel;
  };
  EXPECT_EQ(ActiveBackend().Refusal(chain(false).program()), "");
  EXPECT_TRUE(chain(false).MatchesEvaluator());
  EXPECT_THAT(ActiveBackend().Refusal(chain(true).program()), testing::HasSubstr("registers"));
}

TEST_F(HostBackend, UploadsExactlyItsBytes) {
  const std::array<op::ScalarBits, 2> scalars = {{{{1, 2}}, {{3, 4}}}};
  std::array<uint64_t, 4> out{};
  const std::array<void*, 1> addresses = {out.data()};
  ActiveBackend().BindUpload(24)->Run({{.addresses = addresses}, scalars});
  EXPECT_THAT(out, testing::ElementsAre(1, 2, 3, 0));
}

}  // namespace
}  // namespace opzero::host
