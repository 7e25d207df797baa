#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <numeric>
#include <vector>

#include "backends/common/copy/chunks.h"
#include "backends/common/copy/host_loops.h"
#include "backends/common/copy/strided_copy.h"

namespace opzero::copy {
namespace {

using Memory = std::array<int32_t, 400>;

Memory Numbered() {
  Memory memory;
  std::iota(memory.begin(), memory.end(), 0);
  return memory;
}

Side At(Memory& memory, int offset, const op::Strides& strides) {
  return {reinterpret_cast<std::byte*>(&memory[offset]), op::DataType::kInt32, strides};
}

void RunInChunks(const std::vector<StridedCopy>& chunks, int64_t capacity) {
  std::vector<int32_t> buffer(capacity);
  for (const StridedCopy& chunk : chunks) {
    ASSERT_LE(StagedCount(chunk), capacity);
    ASSERT_LE(StagedCount(chunk),
              std::max(StagedCount(chunks.front()), StagedCount(chunks.back())));
    const Relay relay =
        Through(chunk, reinterpret_cast<std::byte*>(buffer.data()), op::DataType::kInt32);
    RunOnHost(relay.in);
    RunOnHost(relay.out);
  }
}

TEST(StridedCopyTest, ViewsThatAgreeAreOneRunOfBytes) {
  Memory dst{};
  Memory src{};
  const auto transfer = AsTransfer({{3, 1, 5}, At(dst, 2, {-1, 99, 3}), At(src, 2, {-1, -7, 3})});
  if (!transfer) FAIL();
  EXPECT_EQ(transfer->dst, dst.data());
  EXPECT_EQ(transfer->src, src.data());
  EXPECT_EQ(transfer->width, 60U);
  EXPECT_EQ(transfer->rows, 1U);
}

TEST(StridedCopyTest, ATransferLeavesOutTheGaps) {
  Memory dst{};
  Memory src{};
  const auto transfer = AsTransfer({{3, 20}, At(dst, 0, {25, 1}), At(src, 0, {30, 1})});
  if (!transfer) FAIL();
  EXPECT_EQ(transfer->width, 80U);
  EXPECT_EQ(transfer->rows, 3U);
  EXPECT_EQ(transfer->dst_pitch, 100U);
  EXPECT_EQ(transfer->src_pitch, 120U);
  EXPECT_FALSE(AsTransfer({{3, 20}, At(dst, 0, {25, 1}), At(src, 0, {0, 1})}));
  EXPECT_FALSE(AsTransfer({{20}, At(dst, 0, {2}), At(src, 0, {2})}));
}

TEST(ChunksTest, EveryCapacityStagesEachSourceElementOnce) {
  Memory src = Numbered();
  Memory expected{};
  for (int i = 0; i < 3 * 4 * 5; ++i) {
    expected[(i / 20 * 100) + (i / 5 % 4 * 20) + (i % 5 * 2)] = 50 + (i / 20) - (i % 5 * 7);
  }
  for (int64_t capacity = 1; capacity <= 16; ++capacity) {
    Memory dst{};
    const auto chunks =
        Chunks({{3, 4, 5}, At(dst, 0, {100, 20, 2}), At(src, 50, {1, 0, -7})}, capacity);
    int64_t staged = 0;
    for (const StridedCopy& chunk : chunks) staged += StagedCount(chunk);
    EXPECT_EQ(staged, 15);
    RunInChunks(chunks, capacity);
    EXPECT_EQ(dst, expected) << "capacity " << capacity;
  }
}

TEST(ChunksTest, AShiftIsOrderedEitherWay) {
  for (const int shift : {-23, -1, 1, 23}) {
    Memory memory = Numbered();
    Memory expected = memory;
    for (int i = 0; i < 9 * 7; ++i) expected[50 + shift + (i / 7 * 10) + (i % 7)] -= shift;
    auto chunks = Chunks({{9, 7}, At(memory, 50 + shift, {10, 1}), At(memory, 50, {10, 1})}, 4);
    ASSERT_TRUE(OrderForOverlap(chunks));
    RunInChunks(chunks, 4);
    EXPECT_EQ(memory, expected) << "shift " << shift;
  }
}

TEST(ChunksTest, ATranspositionInPlaceMustFitInOneChunk) {
  Memory memory{};
  const StridedCopy copy = {{6, 6}, At(memory, 0, {6, 1}), At(memory, 0, {1, 6})};
  auto whole = Chunks(copy, 36);
  EXPECT_TRUE(OrderForOverlap(whole));
  auto pieces = Chunks(copy, 35);
  EXPECT_FALSE(OrderForOverlap(pieces));
}

}  // namespace
}  // namespace opzero::copy
