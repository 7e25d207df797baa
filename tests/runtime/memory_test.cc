#include <cstdint>

#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

using MemoryTest = DeviceTest;

constexpr aclrtMemMallocPolicy kPolicy = ACL_MEM_MALLOC_HUGE_FIRST;

TEST_F(MemoryTest, BlocksAreAlignedAndPadded) {
  for (const size_t size : {1, 32, 225, 4096, (2 << 20) - 32, (4 << 20) + 1}) {
    uint8_t* memory = DeviceMemory(Bytes(size));
    const size_t alignment = !IsCuda() && size >= (2 << 20) ? 2 << 20 : 256;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % alignment, 0U) << size;
    const Bytes padded = Pattern(((size + 31) / 32 * 32) + 32);
    Write(memory, padded);
    EXPECT_TRUE(Read(memory, padded.size()) == padded) << size;
  }
}

TEST_F(MemoryTest, RefusesWhatCannotBeMet) {
  void* memory = this;
  EXPECT_FAILS(aclrtMalloc(&memory, 0, kPolicy), ACL_ERROR_INVALID_PARAM, "size is 0");
  EXPECT_EQ(memory, nullptr);
  EXPECT_FAILS(aclrtMallocHost(&memory, 0), ACL_ERROR_INVALID_PARAM, "size is 0");
  EXPECT_FAILS(aclrtMalloc(nullptr, 8, kPolicy), ACL_ERROR_INVALID_PARAM, "address is null");
  for (const size_t size : {size_t{1} << 50, SIZE_MAX - 31, SIZE_MAX}) {
    EXPECT_FAILS(aclrtMalloc(&memory, size, kPolicy), ACL_ERROR_RT_MEMORY_ALLOCATION, "bytes");
    EXPECT_FAILS(aclrtMallocHost(&memory, size), ACL_ERROR_RT_MEMORY_ALLOCATION, "bytes");
  }
  EXPECT_EQ(Read(DeviceMemory(Pattern(8)), 8), Pattern(8));
}

TEST_F(MemoryTest, RefusesToFreeWhatIsNotTheCallers) {
  void* memory = nullptr;
  ASSERT_OK(aclrtMalloc(&memory, 64, kPolicy));
  EXPECT_FAILS(aclrtFree(static_cast<char*>(memory) + 1), ACL_ERROR_RT_MEMORY_FREE, "inside");
  EXPECT_FAILS(aclrtFreeHost(memory), ACL_ERROR_RT_INVALID_MEMORY_TYPE, "is from aclrtMalloc,");
  EXPECT_OK(aclrtFree(memory));
  EXPECT_FAILS(aclrtFree(memory), ACL_ERROR_RT_MEMORY_FREE, "already freed");
  EXPECT_FAILS(aclrtFree(Bytes(8).data()), ACL_ERROR_RT_MEMORY_FREE, "not from aclrtMalloc");

  ASSERT_OK(aclrtMallocHost(&memory, 64));
  EXPECT_FAILS(aclrtFree(memory), ACL_ERROR_RT_INVALID_MEMORY_TYPE, "is from aclrtMallocHost");
  EXPECT_OK(aclrtFreeHost(memory));
  EXPECT_FAILS(aclrtFreeHost(memory), ACL_ERROR_RT_MEMORY_FREE, "already freed");
  EXPECT_OK(aclrtFree(nullptr));
  EXPECT_OK(aclrtFreeHost(nullptr));
}

TEST_F(MemoryTest, MayBeFreedWithWorkStillQueued) {
  uint8_t* result = DeviceMemory(Bytes(100));
  void* pinned = nullptr;
  void* middle = nullptr;
  ASSERT_OK(aclrtMallocHost(&pinned, 100));
  ASSERT_OK(aclrtMalloc(&middle, 100, kPolicy));
  EXPECT_OK(aclrtMemset(pinned, 100, 6, 100));
  LaunchDelay(stream());
  EXPECT_OK(opzMemcpyAsync(middle, pinned, 100, stream()));
  EXPECT_OK(aclrtFreeHost(pinned));
  LaunchDelay(stream());
  EXPECT_OK(opzMemcpyAsync(result, middle, 100, stream()));
  EXPECT_OK(aclrtFree(middle));
  EXPECT_OK(aclrtSynchronizeStream(stream()));
  EXPECT_EQ(Read(result, 100), Bytes(100, 6));
}

TEST_F(MemoryTest, ReportsFreeAndTotal) {
  size_t free = 0;
  size_t total = 0;
  EXPECT_OK(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
  EXPECT_GT(free, 0U);
  EXPECT_LE(free, total);
  void* memory = nullptr;
  EXPECT_EQ(aclrtMalloc(&memory, total + 1, kPolicy), ACL_ERROR_RT_MEMORY_ALLOCATION);
  EXPECT_FAILS(aclrtGetMemInfo(ACL_HBM_MEM, &free, nullptr), ACL_ERROR_INVALID_PARAM, "total");
}

}  // namespace
}  // namespace opzero::runtime_test
