// Which kernels take a call, and with how much workspace. tests/cases/quantized has more values.
#include "backends/cuda/families/quantized_matmul.h"

#include <optional>
#include <string_view>
#include <typeindex>

#include "backends/cuda/testing/staged.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

using enum op::DataType;

constexpr int64_t kGroupSize = 32;
constexpr int64_t kMiB = 1 << 20;

// As ggml makes it for Q8_0.
op::KernelCall GgmlCall(int64_t rows, int64_t depth, int64_t columns,
                        std::optional<op::DataType> bias = {}) {
  const int64_t groups = DivideUp(depth, kGroupSize);
  op::KernelCall call = {
      {{kFloat16, {rows, depth}, {depth, 1}},
       {kInt8, {depth, columns}, {1, depth}},
       {kFloat16, {groups, columns}, {1, groups}}},
      {{kFloat16, {rows, columns}, {columns + 3, 1}}},
      AttributesOf(QuantizedMatMulCall{.group_size = kGroupSize, .has_bias = bias.has_value()})};
  if (bias) call.inputs.push_back({*bias, {columns}, {1}});
  return call;
}

// No weight needs rounding, and every sum is exact in float32.
std::vector<HostTensor> OperandsOf(const op::KernelCall& call) {
  const auto x = [](const op::Dims& at) { return SmallNumber({0, at[0], at[1]}); };
  const auto code = [](const op::Dims& at) { return 37 * SmallNumber({1, at[0], at[1]}); };
  const auto scale = [](const op::Dims& at) { return SmallNumber({2, at[0], at[1]}) / 8; };
  const auto bias = [](const op::Dims& at) { return SmallNumber({3, at.back()}); };
  const bool has_bias = ArgumentsOf<QuantizedMatMulCall>(call).has_bias;
  std::vector<HostTensor> operands;
  operands.emplace_back(call.inputs[0]).Fill(x);
  operands.emplace_back(call.inputs[1]).Fill(code);
  operands.emplace_back(call.inputs[2]).Fill(scale);
  if (has_bias) operands.emplace_back(call.inputs[3]).Fill(bias);
  operands.emplace_back(call.outputs[0]).Fill([&](const op::Dims& at) {
    float sum = has_bias ? bias(at) : 0;
    for (int64_t k = 0; k < call.inputs[0].shape[1]; ++k) {
      sum += x({at[0], k}) * code({k, at[1]}) * scale({k / kGroupSize, at[1]});
    }
    return sum;
  });
  return operands;
}

std::unique_ptr<BoundKernel> BindAsChosen(const op::KernelCall& call) {
  int32_t number = 0;
  while (KernelByNumber(number).op != std::string_view(QuantizedMatMulCall::kName)) ++number;
  return KernelByNumber(number).family->Bind(call);
}

std::type_index KindOf(const std::unique_ptr<BoundKernel>& kernel) {
  const BoundKernel* bound = kernel.get();
  return bound != nullptr ? typeid(*bound) : typeid(void);
}

TEST(QuantizedDecodingTest, TakesGgmlsCallsWithNoWorkspace) {
  // Teams of 2, 64 and 256 threads, and of 8 that go round again.
  for (const op::KernelCall& call : {GgmlCall(1, 32, 601), GgmlCall(11, 576, 7, kFloat32),
                                     GgmlCall(1, 4160, 5), GgmlCall(1, 160, 32'771)}) {
    const auto kernel = BindAsChosen(call);
    EXPECT_EQ(KindOf(kernel), KindOf(BindQuantizedDecoding(QuantizedProblem::Of(call))));
    EXPECT_EQ(kernel->workspace_size(), 0);
    EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call)), 0);
  }
  const op::KernelCall call = GgmlCall(1, 64, 9);
  ExpectWrites(*BindAsChosen(call), OperandsOf(call), /*misaligned=*/true);
}

TEST(QuantizedPanelsTest, APromptIsOneLibraryCall) {
  for (const op::KernelCall& call : {GgmlCall(13, 96, 37), GgmlCall(13, 75, 37, kFloat16)}) {
    const auto kernel = BindAsChosen(call);
    EXPECT_EQ(kernel->launch_count(), 2);
    EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call)), 1);
    ExpectWrites(*kernel, OperandsOf(call), /*misaligned=*/true);
  }
}

TEST(QuantizedPanelsTest, SeveralPanelsAndBlocksOfRows) {
  constexpr libraries::StagingLimits kLimits = {.factor_bytes = 16 * 80 * 2,
                                                .sum_bytes = 8 * 16 * 4};
  const auto changed = [](size_t slot, const op::Strides& strides) {
    op::KernelCall call = GgmlCall(19, 75, 37);
    OperandAt(call, slot).strides = strides;
    return call;
  };
  const struct {
    op::KernelCall call;
    uint64_t library_runs;
  } cases[] = {{GgmlCall(19, 75, 37, kFloat16), 3},
               {changed(0, {1, 21}), 3},
               {changed(1, {39, 1}), 3},
               {changed(3, {1, 19}), 3},
               {GgmlCall(19, 75, 37, kFloat32), 3 * 3},
               {changed(3, {80, 2}), 3 * 3}};
  for (const auto& [call, library_runs] : cases) {
    const auto kernel = BindQuantizedPanels(QuantizedProblem::Of(call), kLimits);
    EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call)), library_runs);
    constexpr uint64_t kStandInAndPadding = 1024;
    EXPECT_LE(kernel->workspace_size(),
              kLimits.factor_bytes + kLimits.sum_bytes + kStandInAndPadding);
  }
}

TEST(QuantizedPanelsTest, TheWorkspaceIsBounded) {
  for (const int64_t rows : {13, 1'000'000}) {
    for (const int64_t depth : {64, 14'336, 1'000'000}) {
      EXPECT_LE(BindAsChosen(GgmlCall(rows, depth, 1'000'000))->workspace_size(), 65 * kMiB);
      EXPECT_LE(BindAsChosen(GgmlCall(rows, depth, 1'000'000, kFloat32))->workspace_size(),
                97 * kMiB);
    }
  }
}

TEST(QuantizedPanelsTest, WhatIsLeftToOurOwnKernels) {
  const auto expect_general = [](const op::KernelCall& call) {
    const auto kernel = BindAsChosen(call);
    EXPECT_EQ(kernel->workspace_size(), 0);
    EXPECT_EQ(ExpectWrites(*kernel, OperandsOf(call)), 0);
  };
  const op::KernelCall prompt = GgmlCall(13, 64, 9);
  op::KernelCall wide = prompt;
  wide.inputs[0].dtype = wide.outputs[0].dtype = kFloat32;
  expect_general(wide);
  op::KernelCall gapped = prompt;
  gapped.inputs[0].strides = {128, 2};
  expect_general(gapped);
  WithCublasEngines(cuda_sim::Engines::kNone, [&] { expect_general(prompt); });
  WithCublasEngines(cuda_sim::Engines::kUnrunnable,
                    [&] { EXPECT_EQ(ExpectWrites(*BindAsChosen(prompt), OperandsOf(prompt)), 0); });
}

}  // namespace
}  // namespace opzero::cuda
