#include "backends/cuda/libraries/split_product.h"

#include "backends/cuda/libraries/samples.h"
#include "backends/cuda/testing/staged.h"

namespace opzero::cuda::libraries {
namespace {

using enum op::DataType;

constexpr op::DataType kWeightTypes[] = {kFloat16, kBFloat16};
constexpr int64_t kDepth = 131;
constexpr int64_t kMiB = 1 << 20;

// Rank 4, with the weights as ggml stores them.
LibraryCall MixedCall(op::DataType weights, const op::Shape& out, int64_t depth = kDepth) {
  const int64_t matrix = depth * out[3];
  return {{{Dense(kFloat32, {out[0], out[1], out[2], depth}),
            {weights, {1, out[1], depth, out[3]}, {0, matrix, 1, depth}}},
           {Dense(kFloat32, out)},
           AttributesOf(MatMulCall{})}};
}

// The same values, with the weights first.
LibraryCall Turned(LibraryCall call) {
  std::swap(call.inputs[0], call.inputs[1]);
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    op::KernelTensor& tensor = OperandAt(call, slot);
    std::swap(tensor.shape[2], tensor.shape[3]);
    std::swap(tensor.strides[2], tensor.strides[3]);
  }
  return call;
}

// Each row begins and ends with large numbers that cancel, and a few have bits for every term. The
// stand-in adds in double precision, so the sums are exact unless they were made again in float32.
std::vector<HostTensor> OperandsOf(const LibraryCall& call, float large = 0x1p30F) {
  const auto x = [&](const op::Dims& at) {
    if (at[3] == 0 || at[3] == kDepth - 1) return at[3] == 0 ? large : -large;
    const float small = SmallNumber({at[0], at[1], at[2], at[3]});
    return at[3] == 1 ? small * (1 + 0x1p-13F) : small;
  };
  const auto weight = [](const op::Dims& at) {
    return at[2] % (kDepth - 1) == 0 ? 1 : SmallNumber({at[1], at[2], at[3]});
  };
  const auto bias = [](const op::Dims& at) { return SmallNumber({at[3]}); };
  std::vector<HostTensor> operands;
  operands.emplace_back(call.inputs[0]).Fill(x);
  operands.emplace_back(call.inputs[1]).Fill(weight);
  if (call.has_epilogue()) operands.emplace_back(call.inputs[2]).Fill(bias);
  operands.emplace_back(call.outputs[0]).Fill([&](const op::Dims& at) {
    double sum = 0;
    for (int64_t k = 0; k < kDepth; ++k) {
      sum += double{x({at[0], at[1], at[2], k})} * weight({0, at[1], k, at[3]});
    }
    return static_cast<float>(call.has_epilogue() ? std::max(sum + bias(at), 0.0) : sum);
  });
  return operands;
}

std::unique_ptr<BoundKernel> BindSplit(const LibraryCall& call, const StagingLimits& limits = {}) {
  return BindSplitProduct(ProductOf(call), limits);
}

TEST(SplitProductTest, OneLibraryCallTakesAllTermsAndBatches) {
  for (const op::DataType weights : kWeightTypes) {
    const LibraryCall call = WithEpilogue(MixedCall(weights, {1, 3, 5, 37}), "br", 3);
    for (const bool misaligned : {false, true}) {
      const auto kernel = BindSplit(call);
      EXPECT_EQ(kernel->launch_count(), 3);
      EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call), misaligned), 1);
    }
  }
}

TEST(SplitProductTest, BlocksOfBatchesRowsAndColumns) {
  constexpr int64_t kRowBytes = 3 * 136 * 2 + 8;
  const struct {
    StagingLimits limits;
    uint64_t library_runs;
  } cases[] = {{{}, 2},
               {{.factor_bytes = 22 * kRowBytes}, 2 * 2},
               {{.factor_bytes = 4 * kRowBytes}, 2 * 3 * 3},
               {{.sum_bytes = 40 * 16 * 4}, 2 * 3 * 3},
               {{4 * kRowBytes, 16 * 16 * 4}, 2 * 3 * 3 * 3}};
  for (int turn = 0; const auto& [limits, library_runs] : cases) {
    for (const op::DataType weights : kWeightTypes) {
      LibraryCall call = WithEpilogue(MixedCall(weights, {2, 3, 11, 37}), "br", 3);
      if (++turn % 3 == 0) call.outputs[0].strides = {2000, 500, 1, 13};
      if (turn % 4 == 0) call.inputs[0].strides = {15000, 5000, 2, 23};
      if (turn % 5 == 0) call.inputs[1].strides = {0, 6000, 41, 1};
      SCOPED_TRACE(Describe(call));
      const auto kernel = BindSplit(call, limits);
      EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call)), library_runs);
      constexpr uint64_t kStandInAndPadding = 2048;
      EXPECT_LE(kernel->workspace_size(),
                limits.factor_bytes + limits.sum_bytes + kStandInAndPadding);
    }
  }
}

TEST(SplitProductTest, TheWeightsMayComeFirst) {
  LibraryCall call = MixedCall(kBFloat16, {1, 1, 7, 33});
  call.outputs[0].strides = {0, 0, 1, 7};
  std::vector<HostTensor> operands = OperandsOf(call);
  std::swap(operands[0], operands[1]);
  EXPECT_EQ(ExpectWrites(*BindSplit(Turned(call)), operands), 1);
}

TEST(SplitProductTest, TheWorkspaceIsBounded) {
  for (const op::Shape& out :
       {op::Shape{1, 1, 100'000, 150'000}, {1, 5000, 512, 128}, {1, 1, 5, 10'000'000}}) {
    for (const int64_t depth : {128, 14'336, 1'000'000}) {
      EXPECT_LE(BindSplit(MixedCall(kBFloat16, out, depth))->workspace_size(), 97 * kMiB) << out;
    }
  }
}

TEST(SplitProductTest, WhatIsLeftToOurOwnKernels) {
  LibraryCall gapped = MixedCall(kFloat16, {1, 1, 9, 32});
  gapped.inputs[1].strides = {0, 0, 2, 2 * kDepth};
  for (const LibraryCall& call :
       {MixedCall(kFloat16, {1, 1, 4, 32}), MixedCall(kFloat16, {1, 1, 9, 31}),
        MixedCall(kFloat16, {1, 1, 9, 32}, 127), MixedCall(kFloat16, {1, 1, 9, 32}, 20'000'000),
        MixedCall(kFloat32, {1, 1, 9, 32}), gapped}) {
    EXPECT_EQ(BindSplit(call), nullptr) << Describe(call);
  }
  const LibraryCall call = MixedCall(kFloat16, {1, 1, 9, 32});
  WithCublasEngines(cuda_sim::Engines::kNone, [&] { EXPECT_EQ(BindSplit(call), nullptr); });
  WithCublasEngines(cuda_sim::Engines::kUnrunnable,
                    [&] { EXPECT_EQ(ExpectWrites(*BindSplit(call), OperandsOf(call, 4)), 0); });
}

}  // namespace
}  // namespace opzero::cuda::libraries
