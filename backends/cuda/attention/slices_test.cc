// The backward pass gives the same bits however its heads are sliced.
#include <algorithm>
#include <cstring>
#include <deque>
#include <random>
#include <vector>

#include "backends/cuda/attention/library_attention.h"
#include "backends/cuda/testing/device_buffer.h"
#include "gtest/gtest.h"
#include "tests/cuda_sim/libraries/control.h"

namespace opzero::cuda::attention {
namespace {

using op::DataType;

constexpr int64_t kBatches = 4;
constexpr int64_t kHeads = 4;
constexpr int64_t kKvHeads = 2;
constexpr int64_t kTokens = 20;
constexpr int64_t kScoreBytesOfKvHead = kHeads / kKvHeads * 128 * 128 * 2;

class NoOwnKernel final : public OwnAttention {
  void RunIf(const uint32_t* needed, const KernelArguments& /*launch*/) const override {
    EXPECT_NE(needed, nullptr);
  }
};

struct Outcome {
  std::vector<Bytes> gradients;
  uint64_t executions;
  uint64_t workspace_size;
};

// Halves from 1/8 to 1/4 of either sign, floats from 1 to 2, and a mask that hides half the keys.
Bytes Contents(const op::KernelTensor& tensor, std::mt19937& random) {
  const size_t size = op::SizeOf(tensor.dtype);
  Bytes bytes(op::NumElements(tensor.shape) * size);
  for (size_t at = 0; at < bytes.size(); at += size) {
    const uint32_t bits = random();
    const uint32_t element = size == 1   ? bits & 1
                             : size == 2 ? (bits & 0x83FF) | 0x3000
                                         : (bits & 0x7FFFFF) | 0x3F800000;
    std::memcpy(&bytes[at], &element, size);
  }
  return bytes;
}

Outcome Differentiate(int64_t score_bytes) {
  const auto tensor = [](DataType dtype, int64_t heads, int64_t size) -> op::KernelTensor {
    return {
        dtype, {kBatches, heads, kTokens, size}, {heads * kTokens * size, kTokens * size, size, 1}};
  };
  const op::KernelTensor rows = tensor(DataType::kFloat16, kHeads, 32);
  const op::KernelTensor keys = tensor(DataType::kFloat16, kKvHeads, 32);
  const op::KernelTensor statistic = tensor(DataType::kFloat32, kHeads, l0op::kStatisticCopies);
  const op::KernelTensor mask = tensor(DataType::kBool, 1, kTokens);
  const op::KernelCall call = {{rows, keys, keys, mask, rows, statistic, statistic, rows},
                               {rows, keys, keys}};
  const AttentionCall attention = {.layout = l0op::AttentionLayout::kBNSD,
                                   .heads = kHeads,
                                   .kv_heads = kKvHeads,
                                   .scale = 1,
                                   .has_mask = true,
                                   .window = {kTokens, kTokens},
                                   .may_round = true,
                                   .most_queries = kTokens,
                                   .most_keys = kTokens};
  const auto kernel =
      PreferLibrary(call, AttentionProblem::Of(call, AttentionGradCall{{attention, 1}}),
                    std::make_unique<NoOwnKernel>(), score_bytes);

  std::mt19937 random(1);
  std::deque<DeviceBuffer> buffers;
  std::vector<void*> addresses;
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const op::KernelTensor& each : *tensors) {
      addresses.push_back(buffers.emplace_back(Contents(each, random)).data());
    }
  }
  const DeviceBuffer workspace{Bytes(kernel->workspace_size(), std::byte{0xFF})};
  const auto runs = [] { return cuda_sim::LibraryRunCount(cuda_sim::VendorLibrary::kCudnn).fused; };
  const uint64_t before = runs();
  kernel->Run({{.addresses = addresses, .workspace = workspace.data()}});
  EXPECT_EQ(workspace.Read()[0], std::byte{0}) << "a gradient is not finite";
  return {{buffers[8].Read(), buffers[9].Read(), buffers[10].Read()},
          runs() - before,
          kernel->workspace_size()};
}

TEST(SlicesTest, SmallerOnesTakeLessWorkspaceAndGiveTheSameBits) {
  const Outcome whole = Differentiate(kScoreBytesOfSlice);
  EXPECT_EQ(whole.executions, 1);
  // Room for three batches takes two, and room for no head takes one.
  for (const auto& [kv_heads, executions] : {std::pair{6, 2}, {0, 8}}) {
    const Outcome sliced = Differentiate(kv_heads * kScoreBytesOfKvHead);
    EXPECT_EQ(sliced.executions, executions);
    EXPECT_LT(sliced.workspace_size, whole.workspace_size);
    EXPECT_TRUE(sliced.gradients == whole.gradients);
  }
}

}  // namespace
}  // namespace opzero::cuda::attention
