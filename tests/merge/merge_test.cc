// opzMergeExecutors: what fuses, and what a merged executor can do.
#include <gmock/gmock.h>

#include <cstring>

#include "tests/harness/level0.h"
#include "tests/merge/calls.h"

namespace harness {
namespace {

using testing::HasSubstr;
using MergeTest = DeviceTest;

aclTensor* RmsNormChain(Calls& calls) {
  const Dims shape = {5, 96};
  aclTensor* x = calls.Holding(Random(ACL_BF16, shape));
  aclTensor* weight = calls.Holding(Random(ACL_BF16, {96}));
  aclTensor* out = calls.Poisoned(ACL_BF16, shape);
  const auto wide = [&] { return calls.Inferred(ACL_FLOAT, shape); };
  const auto column = [&] { return calls.Inferred(ACL_FLOAT, {5, 1}); };
  aclTensor *widened = wide(), *squares = wide(), *scaled = wide(), *weighted = wide();
  aclTensor *mean = column(), *shifted = column(), *factor = column();
  ADD(calls, aclnnCast, x, ACL_FLOAT, widened);
  ADD(calls, aclnnMul, widened, widened, squares);
  ADD(calls, aclnnMean, squares, calls.Ints({1}), true, ACL_FLOAT, mean);
  ADD(calls, aclnnAdds, mean, calls.Number(1e-6), calls.Number(1), shifted);
  ADD(calls, aclnnRsqrt, shifted, factor);
  ADD(calls, aclnnMul, widened, factor, scaled);
  ADD(calls, aclnnMul, scaled, weight, weighted);
  ADD(calls, aclnnCast, weighted, ACL_BF16, out);
  return out;
}

// y = relu(conv(x, w) + bias), through a virtual tensor or else in place.
aclTensor* ConvolutionThenRelu(Calls& calls, bool in_place) {
  const auto channels_last = [&](const Array& values) {
    const Dims& shape = values.shape();
    return calls.View(calls.Buffer(values.bytes()).data(), ACL_FLOAT, shape,
                      {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]});
  };
  const Dims shape = {2, 8, 5, 5};
  aclTensor* x = channels_last(RandomWhole(ACL_FLOAT, shape, 1, 9));
  aclTensor* weight = channels_last(RandomWhole(ACL_FLOAT, {8, 8, 3, 3}, -9, 9));
  aclTensor* bias = calls.Holding(Array(ACL_FLOAT, {8}, {0.5}));
  aclTensor* out = channels_last(Array(ACL_FLOAT, shape));
  aclTensor* sums = in_place ? out : calls.Inferred(ACL_FLOAT, shape);
  const aclIntArray* ones = calls.Ints({1, 1});
  ADD(calls, aclnnConvolution, x, weight, bias, ones, ones, ones, false, calls.Ints({0, 0}), 1,
      sums, 0);
  ADD(calls, aclnnRelu, sums, out);
  return out;
}

TEST_F(MergeTest, RmsNormChainIsOneLaunch) { ExpectMerges(RmsNormChain, kOneLaunch); }

TEST_F(MergeTest, SwiGluChainIsOneLaunch) {
  ExpectMerges(
      [](Calls& calls) {
        const Dims shape = {7, 33};
        aclTensor* activated = calls.Virtual(ACL_BF16, shape);
        aclTensor* out = calls.Poisoned(ACL_BF16, shape);
        ADD(calls, aclnnSilu, calls.Holding(Random(ACL_BF16, shape)), activated);
        ADD(calls, aclnnMul, activated, calls.Holding(Random(ACL_BF16, shape)), out);
        return out;
      },
      kOneLaunch);
}

TEST_F(MergeTest, ConvolutionThenReluIsOneLibraryCall) {
  // cuDNN takes the ReLU only if its best engine keeps NaN, which depends on the card.
  const Cost cost = IsFlavor("cuda") ? Cost{} : Cost{.launches = IsFlavor("cuda_sim") ? 2 : 1};
  for (const bool in_place : {false, true}) {
    ExpectMerges([&](Calls& calls) { return ConvolutionThenRelu(calls, in_place); }, cost);
  }
}

TEST_F(MergeTest, CallsInPlacePassTheirValuesOn) {
  ExpectMerges(
      [](Calls& calls) {
        aclTensor* x = calls.Holding(Random(ACL_FLOAT16, {67}));
        for (int i = 1; i < 6; ++i) {
          ADD(calls, aclnnInplaceMuls, x, calls.Number(1.1));
          ADD(calls, aclnnInplaceAdds, x, calls.Number(i), calls.Number(1));
        }
        return x;
      },
      kOneLaunch);
}

TEST_F(MergeTest, AnIntermediateInMemoryIsWrittenByTheSameKernel) {
  for (const bool returns_first : {false, true}) {
    ExpectMerges(
        [&](Calls& calls) {
          aclTensor* x = calls.Holding(Random(ACL_FLOAT, {67}));
          aclTensor* first = calls.Poisoned(ACL_FLOAT, {67});
          aclTensor* second = calls.Poisoned(ACL_FLOAT, {67});
          ADD(calls, aclnnMul, x, x, first);
          ADD(calls, aclnnMaximum, first, x, second);
          return returns_first ? first : second;
        },
        kOneLaunch);
  }
}

// ptxas 13.0 would lose the negation: see the CUDA prelude.
TEST_F(MergeTest, ANegationReachesTwoMaxima) {
  ExpectMerges(
      [](Calls& calls) {
        const auto numbers = [&] { return calls.Holding(RandomWhole(ACL_INT32, {67}, -9, 9)); };
        aclTensor* negated = calls.Virtual(ACL_INT32, {67});
        aclTensor* larger = calls.Virtual(ACL_INT32, {67});
        aclTensor* out = calls.Poisoned(ACL_INT32, {67});
        ADD(calls, aclnnNeg, numbers(), negated);
        ADD(calls, aclnnMaximum, negated, numbers(), larger);
        ADD(calls, aclnnMaximum, larger, numbers(), out);
        return out;
      },
      kOneLaunch);
}

TEST_F(MergeTest, AThousandCallsNeedFewKernels) {
  if (!IsSampled(1, 2)) GTEST_SKIP() << "the simulator would compile ten long kernels";
  ExpectMerges(
      [](Calls& calls) {
        aclTensor* x = calls.Holding(Random(ACL_INT32, {67}));
        aclTensor* y = calls.Holding(Random(ACL_INT32, {67}));
        for (int i = 0; i < 1000; ++i) ADD(calls, aclnnInplaceAdd, x, y, calls.Number(1));
        return x;
      },
      {.launches = 8});
}

TEST_F(MergeTest, AChainOfNormsIsCutBetweenThem) {
  if (!IsSampled(1, 2)) GTEST_SKIP() << "the simulator would compile several long kernels";
  Calls calls(true);
  aclTensor* x = calls.Holding(Random(ACL_FLOAT, {4, 32}));
  for (int i = 0; i < 60; ++i) {
    ADD(calls, aclnnLayerNorm, x, calls.Ints({32}), nullptr, nullptr, 1e-5, x, nullptr, nullptr);
  }
  calls.Merge();
  EXPECT_LE(calls.LaunchCount(), 30) << calls.Description();
}

TEST_F(MergeTest, ARunningSumOfProductsNeedsNoMoreWorkspaceWhenLonger) {
  const auto workspace_for = [](int layers) {
    Calls calls(true);
    aclTensor* sum = calls.Holding(Random(ACL_FLOAT, {16, 16}));
    aclTensor* weight = calls.Holding(Random(ACL_FLOAT, {16, 16}));
    for (int i = 0; i < layers; ++i) {
      aclTensor* product = calls.Inferred(ACL_FLOAT, {16, 16});
      ADD(calls, aclnnMm, weight, weight, product, 0);
      ADD(calls, aclnnTanh, product, product);
      ADD(calls, aclnnInplaceAdd, sum, product, calls.Number(1));
    }
    calls.Merge();
    return calls.WorkspaceSize();
  };
  EXPECT_EQ(workspace_for(24), workspace_for(6));
}

TEST_F(MergeTest, AnEpilogueLeavesOutNoCastThatChangesTheResult) {
  ExpectMerges(
      [](Calls& calls) {
        aclTensor* x = calls.Holding(Array(ACL_FLOAT, {2, 2}, {300}));
        aclTensor* product = calls.Virtual(ACL_FLOAT, {2, 2});
        aclTensor* infinite = calls.Virtual(ACL_FLOAT16, {2, 2});
        aclTensor* out = calls.Poisoned(ACL_FLOAT, {2, 2});
        ADD(calls, aclnnMm, x, x, product, 0);
        ADD(calls, aclnnCast, product, ACL_FLOAT16, infinite);
        ADD(calls, aclnnCast, infinite, ACL_FLOAT, out);
        return out;
      },
      {});
}

class MergedExecutorTest : public ComputingTest {
 protected:
  static Bytes Ints(std::initializer_list<Value> values) {
    return Vector(ACL_INT32, values).bytes();
  }

  Calls calls_{true};
};

TEST_F(MergedExecutorTest, NumbersItsTensorsCallByCall) {
  aclTensor* x = calls_.Holding(Vector(ACL_INT32, {2, 3}));
  aclTensor* between = calls_.Virtual(ACL_INT32, {2});
  aclTensor* out = calls_.Poisoned(ACL_INT32, {2});
  ADD(calls_, aclnnMul, x, x, between);
  ADD(calls_, aclnnMul, between, x, out);
  aclOpExecutor* merged = calls_.Merge();
  void* other = calls_.Buffer(Ints({10, 100})).data();
  EXPECT_EQ(aclSetTensorAddr(merged, 2, between, other), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"virtual"}));
  Succeed(aclSetTensorAddr(merged, 4, x, other));
  calls_.Run();
  EXPECT_EQ(calls_.Read(out), Ints({40, 900}));
  Succeed(opzRebindTensor(merged, x, other));
  calls_.Run();
  EXPECT_EQ(calls_.Read(out), Ints({1000, 1000000}));
}

TEST_F(MergedExecutorTest, RebindingUndoesWhatWasPassedOn) {
  aclTensor* x = calls_.Holding(Vector(ACL_INT32, {2, 3}));
  ADD(calls_, aclnnInplaceMul, x, x);
  ADD(calls_, aclnnInplaceMul, x, calls_.Holding(Vector(ACL_INT32, {2, 4})));
  aclOpExecutor* merged = calls_.Merge();
  const DeviceBuffer& other = calls_.Buffer(Ints({10, 100}));
  Succeed(aclSetTensorAddr(merged, 2, x, other.data()));
  calls_.Run();
  EXPECT_EQ(calls_.Read(x), Ints({4, 9}));
  EXPECT_EQ(other.Read(), Ints({20, 400}));
}

TEST_F(MergedExecutorTest, IsCaptured) {
  aclTensor* x = calls_.Holding(Vector(ACL_INT32, {2, 3}));
  aclTensor* square = calls_.Inferred(ACL_INT32, {2});
  ADD(calls_, aclnnMul, x, x, square);
  ADD(calls_, aclnnInplaceAdd, x, square, calls_.Number(1));
  aclOpExecutor* merged = calls_.Merge();
  const Stream stream;
  aclmdlRI graph = nullptr;
  Succeed(aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  Succeed(opzExecute(nullptr, 0, merged, stream.get()));
  Succeed(aclmdlRICaptureEnd(stream.get(), &graph));
  for (int i = 0; i < 2; ++i) Succeed(aclmdlRIExecuteAsync(graph, stream.get()));
  Succeed(aclrtSynchronizeStream(stream.get()));
  Succeed(aclmdlRIDestroy(graph));
  EXPECT_EQ(calls_.Read(x), Ints({42, 156}));
}

TEST_F(MergedExecutorTest, IsPicturedWithItsOpsInsideItsKernels) {
  aclTensor* normed = RmsNormChain(calls_);
  ADD(calls_, aclnnCumsum, normed, 1, ACL_BF16, calls_.Poisoned(ACL_BF16, {5, 96}));
  calls_.Merge();
  EXPECT_THAT(calls_.Description(), HasSubstr("separate because it takes its inputs from memory"));
  const std::string picture = calls_.Description("dot");
  const size_t second = picture.find("subgraph cluster_1");
  ASSERT_NE(second, std::string::npos) << picture;
  EXPECT_THAT(picture.substr(0, second),
              testing::AllOf(testing::StartsWith("digraph"), HasSubstr("launches 2"),
                             HasSubstr("reduction of [5, 96] to [5, 1]\\nmoves 2.1 KiB"),
                             HasSubstr("ReduceMean\\nfloat32\\n[5, 1]")));
  EXPECT_THAT(picture.substr(second), HasSubstr("Cumsum\\nbfloat16\\n[5, 96]"));
}

}  // namespace
}  // namespace harness
