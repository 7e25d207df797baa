#include "backends/cuda/families/radix_sort.h"

#include <algorithm>
#include <array>

#include "backends/cuda/families/pair_sort.h"
#include "gtest/gtest.h"

namespace opzero::cuda {
namespace {

using Words = std::array<uint32_t, 4>;

// The bits above the lowest four would give another order.
constexpr RadixSortSize kSize = {.count = 4, .key_bits = 4};
constexpr Words kPositions = {0, 1, 2, 3};
constexpr Words kOrder = {3, 0, 2, 1};

// Pinned, so that both sides can reach it.
struct Memory {
  Words keys[2] = {{0x25, 0x09, 0x15, 0x31}};
  Words values[2] = {kPositions};
  uint32_t scratch[1024];
};

class RadixSortTest : public testing::Test {
 protected:
  void SetUp() override {
    void* address = nullptr;
    ASSERT_EQ(cudaHostAlloc(&address, sizeof(Memory), cudaHostAllocDefault), cudaSuccess);
    memory_ = new (address) Memory;
    buffers_ = {{&memory_->keys[0], &memory_->keys[1]},
                {memory_->values[0].data(), memory_->values[1].data()}};
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(RadixSortScratchBytes(kSize, bytes_), cudaSuccess);
  }

  void TearDown() override {
    cudaStreamDestroy(stream_);
    cudaFreeHost(memory_);
  }

  cudaError_t Sort(size_t bytes) {
    return RadixSortPairs(kSize, buffers_, memory_->scratch, bytes, stream_);
  }

  Memory* memory_ = nullptr;
  RadixSortBuffers buffers_ = {};
  cudaStream_t stream_ = nullptr;
  size_t bytes_ = 0;
};

TEST_F(RadixSortTest, SortsStablyByTheLowBitsInStreamOrder) {
  ASSERT_EQ(Sort(bytes_), cudaSuccess);
  EXPECT_EQ(memory_->values[0], kPositions);
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_EQ(memory_->values[buffers_.current], kOrder);
}

TEST_F(RadixSortTest, UnderCaptureRunsOnlyWhenReplayed) {
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
  ASSERT_EQ(Sort(bytes_), cudaSuccess);
  ASSERT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_EQ(memory_->values[0], kPositions);

  cudaGraphExec_t replay = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(replay, stream_), cudaSuccess);
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_EQ(memory_->values[buffers_.current], kOrder);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

TEST_F(RadixSortTest, RefusesTooLittleScratchMemory) {
  EXPECT_EQ(Sort(bytes_ - 1), cudaErrorInvalidValue);
}

void LeaveAnErrorUnread() { ASSERT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice); }

TEST_F(RadixSortTest, TakesAnUnreadErrorForItsOwn) {
  LeaveAnErrorUnread();
  EXPECT_EQ(RadixSortScratchBytes(kSize, bytes_), cudaErrorInvalidDevice);
  LeaveAnErrorUnread();
  EXPECT_EQ(Sort(bytes_), cudaErrorInvalidDevice);
}

TEST_F(RadixSortTest, TheBackEndSortsDespiteAnUnreadError) {
  LeaveAnErrorUnread();
  const PairSort sort(kSize.count, kSize.key_bits);
  ASSERT_LE(sort.workspace_size(), sizeof memory_->scratch);
  const op::KernelLaunch launch = {.workspace = memory_->scratch, .stream = stream_};
  const Pairs pairs = sort.Unsorted(launch);
  std::ranges::copy(memory_->keys[0], static_cast<uint32_t*>(pairs.keys));
  std::ranges::copy(kPositions, pairs.values);

  LeaveAnErrorUnread();
  const Pairs sorted = sort.Run(pairs, launch);
  ASSERT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_TRUE(std::equal(kOrder.begin(), kOrder.end(), sorted.values));
}

}  // namespace
}  // namespace opzero::cuda
