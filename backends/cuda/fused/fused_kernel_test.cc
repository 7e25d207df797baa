#include "backends/cuda/fused/fused_kernel.h"

#include <cstring>
#include <map>

#include "backends/common/testing/math_functions.h"
#include "backends/cuda/testing/run.h"
#include "backends/cuda/testing/samples.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opdev/error.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda {
namespace {

using enum op::DataType;
using enum op::Primitive;

// The evaluator adds up a row in order, and so is itself the less accurate.
constexpr double kSumTolerance = 2e-5;
constexpr double kBFloat16Ulp = 0x1p-7;

void ExpectOneLaunchMatches(const Sample& sample, double tolerance = 0) {
  for (const int misalignment : {0, 1}) {
    const Outcome outcome =
        ExpectMatches(sample, {.misalignment = misalignment, .tolerance = tolerance});
    EXPECT_EQ(outcome.launches, 1) << sample.name << sample.geometry.extents;
    EXPECT_EQ(outcome.workspace, 0);
  }
}

TEST(MapTest, EveryLengthAroundAVectorAChunkAndABlock) {
  for (const int64_t length : {1, 4, 5, 7, 8, 9, 67, 255, 256, 257, 2047, 2048, 2049, 10007}) {
    ExpectOneLaunchMatches(AddSample(kFloat32, length));
    ExpectOneLaunchMatches(AddSample(kFloat16, length));
    ExpectOneLaunchMatches(AddSample(kUInt8, length));
    ExpectOneLaunchMatches(CastSample(kFloat32, kBFloat16, length));
  }
  ExpectOneLaunchMatches(SwigluSample(1000));
}

TEST(MapTest, EveryPrimitiveOnEveryDataType) {
  for (const op::DataType dtype : AllDataTypes()) {
    for (const Sample& sample : PrimitiveSamples(dtype)) ExpectOneLaunchMatches(sample);
  }
}

// The evaluator and the kernel share element_math.inc, so only this would see a mistake there.
TEST(MapTest, FunctionsMatchTheCLibrary) {
  std::map<op::Primitive, MathFunction> unchecked;
  for (const MathFunction& function : MathFunctions()) unchecked[function.primitive] = function;
  for (const Sample& sample : PrimitiveSamples(kFloat32)) {
    const std::vector<Instruction>& code = sample.program.instructions;
    const std::vector<Bytes> buffers = ExpectMatches(sample).buffers;
    const auto read = [&](const Instruction& access, size_t i) {
      float value = 0;
      std::memcpy(&value, &buffers[access.slot][i * sizeof value], sizeof value);
      return value;
    };
    for (const Instruction& store : code) {
      if (store.opcode != Opcode::kStore) continue;
      const Instruction& application = code[store.args[0]];
      const auto entry = unchecked.extract(application.primitive);
      if (entry.empty()) continue;
      const op::PrimitiveInfo& info = op::InfoOf(application.primitive);
      for (int64_t i = 0; i < sample.geometry.extents[0]; ++i) {
        std::array<double, 3> x{};
        for (int arg = 0; arg < info.arity; ++arg) x[arg] = read(code[application.args[arg]], i);
        ASSERT_LE(Ulps(read(store, i), entry.mapped().exact(x)), entry.mapped().ulps)
            << info.name << " of " << x[0] << " gave " << read(store, i);
      }
    }
  }
  EXPECT_TRUE(unchecked.empty());
}

TEST(MapTest, Broadcasts) {
  for (const int64_t columns : {3, 8, 58, 300})
    ExpectOneLaunchMatches(BroadcastSample(37, columns));
}

TEST(MapTest, PadsInEveryMode) {
  for (const PadMode mode : {PadMode::kConstant, PadMode::kEdge, PadMode::kReflect,
                             PadMode::kSymmetric, PadMode::kCircular}) {
    ExpectOneLaunchMatches(PadSample(mode, 3, 3));
    ExpectOneLaunchMatches(PadSample(mode, 30, 60));
  }
}

TEST(MapTest, MoreLinesThanAGridHasRows) {
  ExpectOneLaunchMatches(BroadcastSample(70001, 2));
  ExpectMatches(BroadcastSample(1001, 20), {.tuning = kCrampedTuning});
}

TEST(MapTest, PositionsBeyond32Bits) {
  SampleBuilder b("far_positions", {3, 7, 21});
  b.Store(b.Index({.offset = -5, .strides = {int64_t{1} << 40, -(int64_t{1} << 31), 1 << 30}}));
  ExpectOneLaunchMatches(b.sample());
}

TEST(MapTest, OnlyABadIndexReportsAFault) {
  EXPECT_EQ(ExpectMatches(EmbeddingSample(50, 36, 9, 9)).fault, 0);
  EXPECT_EQ(ExpectMatches(EmbeddingSample(50, 35, 10, 9)).fault, 7);
}

TEST(TileTest, TransposesSquareAndLopsidedMatrices) {
  for (const auto& [rows, columns] :
       {std::pair(5, 5), {64, 64}, {65, 130}, {136, 72}, {7, 601}, {601, 7}}) {
    ExpectOneLaunchMatches(MixedTransposeSample(rows, columns));
    for (const op::DataType dtype : {kUInt8, kFloat32, kComplex128}) {
      ExpectOneLaunchMatches(TransposeSample(dtype, 2, rows, columns));
    }
  }
  ExpectMatches(TransposeSample(kFloat32, 5, 70, 70), {.tuning = kCrampedTuning});
}

TEST(ReductionTest, RowsFromPartOfAWarpToSeveralStepsOfABlock) {
  for (const int64_t length : {2, 5, 32, 100, 512, 513, 4096, 4100, 9001}) {
    ExpectOneLaunchMatches(SoftmaxSample({5, length}, 0b10), kSumTolerance);
    ExpectOneLaunchMatches(SumSample(kInt32, {5, length}, 0b10));
    ExpectOneLaunchMatches(RmsNormSample(3, length), kBFloat16Ulp);
    ExpectOneLaunchMatches(RunningTotalSample({3, length}, 0b10));
  }
}

TEST(ReductionTest, Columns) {
  for (const auto& [rows, columns] :
       {std::pair(2, 2), {3, 1000}, {500, 3}, {100, 64}, {257, 130}}) {
    ExpectOneLaunchMatches(SoftmaxSample({rows, columns}, 0b01), kSumTolerance);
    ExpectOneLaunchMatches(SumSample(kInt32, {rows, columns}, 0b01));
    ExpectOneLaunchMatches(RunningTotalSample({rows, columns}, 0b01));
  }
}

TEST(ReductionTest, AlternatingAxes) {
  for (const op::AxisSet axes : {0b0101, 0b1010}) {
    ExpectOneLaunchMatches(SumSample(kInt32, {9, 4, 11, 13}, axes));
  }
}

TEST(ReductionTest, AFewLongRowsAreSplit) {
  const Outcome row = ExpectMatches(SumSample(kInt32, {2, 100003}, 0b10));
  EXPECT_EQ(row.launches, 2);
  EXPECT_GT(row.workspace, 0);
  EXPECT_EQ(ExpectMatches(SumSample(kInt32, {3001, 70}, 0b01)).launches, 2);
}

TEST(ReductionTest, SplitRowsTakeSeveralPassesAndMayBeUpdatedInPlace) {
  for (const auto& [extents, axes] :
       {std::pair<op::Shape, op::AxisSet>({4, 20011}, 0b10), {{400, 200}, 0b01}}) {
    const RunOptions options = {.tuning = kCrampedTuning, .tolerance = kSumTolerance};
    EXPECT_EQ(ExpectMatches(SoftmaxSample(extents, axes), options).launches, 3);
    EXPECT_EQ(ExpectMatches(RunningTotalSample(extents, axes), {kCrampedTuning}).launches, 2);
  }
}

TEST(ReductionTest, AlignmentChangesNoBitOfASum) {
  for (const op::AxisSet axes : {0b01, 0b10}) {
    const Sample sample = SoftmaxSample({64, 1024}, axes);
    EXPECT_TRUE(ExpectMatches(sample, {.tolerance = kSumTolerance}).buffers ==
                ExpectMatches(sample, {.misalignment = 1, .tolerance = kSumTolerance}).buffers);
  }
}

TEST(BindTest, NewLengthsCompileNothing) {
  const auto bind_lengths = [](int64_t first, int64_t last) {
    for (int64_t length = first; length <= last; ++length) {
      for (const Sample& sample :
           {AddSample(kFloat32, length), RmsNormSample(length, 64),
            SoftmaxSample({8, length}, 0b10), SoftmaxSample({length, 64}, 0b01),
            MixedTransposeSample(length, length)}) {
        MakeFusedKernel(sample.program)->Bind(sample.geometry);
      }
    }
  };
  bind_lengths(5, 5);
  const uint64_t compilations = cuda_sim::CompilationCount();
  bind_lengths(6, 205);
  bind_lengths(1 << 14, 1 << 14);
  EXPECT_EQ(cuda_sim::CompilationCount(), compilations);
}

TEST(BindTest, RefusesMoreOperandsThanRegistersHold) {
  SampleBuilder b("many_operands", {100});
  int sum = b.Load(kComplex128);
  for (int i = 0; i < 30; ++i) sum = b.Apply(kAdd, sum, b.Load(kComplex128));
  b.Store(sum);
  EXPECT_EQ(FusedRefusal(b.sample().program), "");
  ExpectOneLaunchMatches(b.sample());
  b.Store(sum);
  EXPECT_THAT(FusedRefusal(b.sample().program), testing::HasSubstr("at most 32"));
  EXPECT_THROW(MakeFusedKernel(b.sample().program), op::Error);
}

}  // namespace
}  // namespace opzero::cuda
