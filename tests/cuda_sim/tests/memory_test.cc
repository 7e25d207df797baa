#include <cuda.h>

#include <bit>
#include <csignal>

#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

using Memory = SimulatorTest;
using MemoryDeathTest = SimulatorTest;

TEST_F(MemoryDeathTest, TheHostCannotTouchDeviceMemory) {
  int* memory = Device({1, 2});
  Ok(Launch(Kernel("*p.out = 7;"), 1, 1, {memory}));
  EXPECT_THAT(Read(memory, 2), ElementsAre(7, 2));
  const auto touch = [](void* address) { static_cast<volatile int*>(address)[1] = 0; };
  EXPECT_EXIT(touch(memory), ::testing::KilledBySignal(SIGSEGV),
              "the host touched .*offset 4 of 8 bytes of memory on device 0");

  const auto touch_in_stream_order = [&] {
    cudaMemsetAsync(memory, 0, 8, stream);
    cudaLaunchHostFunc(stream, touch, memory);
    cudaStreamSynchronize(stream);
  };
  EXPECT_EXIT(touch_in_stream_order(), ::testing::KilledBySignal(SIGSEGV), "the host touched");
}

TEST_F(Memory, StartsDirtyAndAligned) {
  int* device = Device(5000);
  EXPECT_EQ(std::bit_cast<uintptr_t>(device) % 256, 0);
  EXPECT_THAT(Read(device, 5000), Each(kDirty));
  EXPECT_EQ(*Pinned(1), kDirty);
}

TEST_F(Memory, IsCountedAndLimited) {
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  const size_t live = LiveAllocationCount();
  Ok(cudaMemGetInfo(&before, &total));
  Device(1000);
  Ok(cudaMemGetInfo(&after, &total));
  EXPECT_EQ(before - after, 4000);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, after + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&memory, SIZE_MAX), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(LiveAllocationCount(), live + 1);
}

TEST_F(Memory, OnlyAWholeLiveAllocationOfTheRightKindCanBeFreed) {
  void* memory = nullptr;
  Ok(cudaMalloc(&memory, 8));
  EXPECT_EQ(cudaFree(static_cast<char*>(memory) + 4), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFreeHost(memory), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(Pinned(1)), cudaErrorInvalidValue);
  Ok(cudaMemsetAsync(memory, 0, 8, stream));
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
  EXPECT_EQ(cudaFree(memory), cudaErrorInvalidValue);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
}

TEST_F(Memory, PointerAttributes) {
  const auto attributes = [](const void* address) {
    cudaPointerAttributes result;
    Ok(cudaPointerGetAttributes(&result, address));
    return result;
  };
  Ok(cudaSetDevice(1));
  int* device = Device(2);
  int pageable = 0;
  EXPECT_EQ(attributes(device + 1).type, cudaMemoryTypeDevice);
  EXPECT_EQ(attributes(device + 1).device, 1);
  EXPECT_EQ(attributes(Pinned(1)).type, cudaMemoryTypeHost);
  EXPECT_EQ(attributes(&pageable).type, cudaMemoryTypeUnregistered);
  Ok(cudaHostRegister(&pageable, 4, 0));
  EXPECT_EQ(attributes(&pageable).type, cudaMemoryTypeHost);
  Ok(cudaHostUnregister(&pageable));
}

TEST_F(Memory, AnAsynchronousCopyTakesPageableMemoryAtOnceAndPinnedMemoryLate) {
  int* device = Device(2);
  int* pinned = Pinned(1);
  int pageable = *pinned = 1;
  Ok(cudaMemcpyAsync(device, &pageable, 4, cudaMemcpyHostToDevice, stream));
  Ok(cudaMemcpyAsync(device + 1, pinned, 4, cudaMemcpyHostToDevice, stream));
  pageable = *pinned = 2;
  EXPECT_THAT(Read(device, 2), ElementsAre(1, 2));
}

TEST_F(Memory, ABlockingCopyToTheDeviceNeedNotHaveArrived) {
  int* device = Device(2);
  const int value = 5;
  Ok(cudaMemcpy(device, &value, 4, cudaMemcpyHostToDevice));
  Ok(cudaMemset(device + 1, 0, 4));
  EXPECT_THAT(Read(device, 2), Each(kDirty));
  std::vector<int> values(2);
  Ok(cudaMemcpy(values.data(), device, 8, cudaMemcpyDeviceToHost));
  EXPECT_THAT(values, ElementsAre(5, 0));
}

TEST_F(Memory, CopiesAndFillsInTwoDimensionsLeaveTheGaps) {
  int* device = Device(8);
  const std::vector values = {1, 2, 0, 0, 3, 4};
  Ok(cudaMemcpy2DAsync(device, 12, values.data(), 16, 8, 2, cudaMemcpyDefault, stream));
  Ok(cudaMemset2DAsync(device + 5, 8, 0, 4, 2, stream));
  EXPECT_THAT(Read(device, 8), ElementsAre(1, 2, kDirty, 3, 4, 0, kDirty, 0));
  EXPECT_EQ(cudaMemset2D(device, 4, 0, 8, 2), cudaErrorInvalidPitchValue);
  EXPECT_EQ(cudaMemset2D(device, 12, 0, 12, 3), cudaErrorInvalidValue);
}

TEST_F(Memory, BadCopiesAreRefused) {
  int* device = Device(4);
  std::vector<int> host(8);
  EXPECT_EQ(cudaMemcpy(device, host.data(), 17, cudaMemcpyDefault), cudaErrorInvalidValue);
  EXPECT_THAT(cudaGetErrorString(cudaErrorInvalidValue), HasSubstr("offset 16 of 16 bytes"));
  EXPECT_EQ(cudaMemcpy(host.data(), device + 4, 4, cudaMemcpyDefault), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(device, host.data(), 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(device, device + 1, 8, cudaMemcpyDefault), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpy(device, nullptr, 4, cudaMemcpyDefault), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemset(host.data(), 0, 4), cudaErrorInvalidValue);
  EXPECT_THAT(Read(device, 4), Each(kDirty));
}

TEST_F(Memory, TheChosenCallFailsOnce) {
  void* memory = nullptr;
  FailNth(Call::kAllocation, 2);
  Device(1);
  EXPECT_EQ(cudaMallocHost(&memory, 4), cudaErrorMemoryAllocation);
  Device(1);

  FailNth(Call::kCompilation, 1);
  EXPECT_EQ(Compile(KernelText("")).result, NVRTC_ERROR_COMPILATION);
  cudaKernel_t idle = Kernel("");

  FailNth(Call::kLaunch, 1);
  EXPECT_EQ(Launch(idle, 1, 1, {}), cudaErrorLaunchOutOfResources);
  EXPECT_EQ(Launch(idle, 1, 1, {}), cudaSuccess);
}

template <typename Function>
Function* EntryPoint(const char* name) {
  void* function = nullptr;
  Ok(cudaGetDriverEntryPointByVersion(name, &function, 12'000, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}

#define OPZ_DRIVER(name) EntryPoint<decltype(name)>(#name)

class VirtualMemory : public SimulatorTest {
 protected:
  // Two granules of addresses, and one of memory that is mapped at both.
  void SetUp() override {
    SimulatorTest::SetUp();
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = kDevice};
    ASSERT_EQ(OPZ_DRIVER(cuMemGetAllocationGranularity)(&granule, &properties, {}), CUDA_SUCCESS);
    ASSERT_EQ(OPZ_DRIVER(cuMemCreate)(&handle, granule + 1, &properties, 0),
              CUDA_ERROR_INVALID_VALUE);
    ASSERT_EQ(OPZ_DRIVER(cuMemCreate)(&handle, granule, &properties, 0), CUDA_SUCCESS);
    ASSERT_EQ(OPZ_DRIVER(cuMemAddressReserve)(&base, 2 * granule, 0, 0, 0), CUDA_SUCCESS);
    ASSERT_EQ(OPZ_DRIVER(cuMemMap)(base, granule, 0, handle, 0), CUDA_SUCCESS);
    ASSERT_EQ(OPZ_DRIVER(cuMemMap)(base + granule, granule, 0, handle, 0), CUDA_SUCCESS);
  }

  void TearDown() override {
    OPZ_DRIVER(cuMemRelease)(handle);
    OPZ_DRIVER(cuMemUnmap)(base, 2 * granule);
    EXPECT_EQ(OPZ_DRIVER(cuMemAddressFree)(base, 2 * granule), CUDA_SUCCESS);
    SimulatorTest::TearDown();
  }

  void Grant(CUmemAccess_flags flags) const {
    const CUmemAccessDesc access = {kDevice, flags};
    ASSERT_EQ(OPZ_DRIVER(cuMemSetAccess)(base, 2 * granule, &access, 1), CUDA_SUCCESS);
  }

  int* At(size_t offset) const { return std::bit_cast<int*>(base + offset); }

  static constexpr CUmemLocation kDevice = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  size_t granule = 0;
  CUdeviceptr base = 0;
  CUmemGenericAllocationHandle handle = 0;
};

TEST_F(VirtualMemory, NeedsAccessRights) {
  cudaKernel_t copy = Kernel("*p.out = *p.in;");
  int* plain = Device(1);
  EXPECT_THAT(Outcome(copy, 1, 1, {plain, At(0)}), HasSubstr("no such access"));
  EXPECT_EQ(cudaMemset(At(0), 0, 4), cudaErrorInvalidValue);
  Grant(CU_MEM_ACCESS_FLAGS_PROT_READ);
  EXPECT_EQ(Outcome(copy, 1, 1, {plain, At(0)}), "");
  EXPECT_THAT(Outcome(copy, 1, 1, {At(4), At(0)}), HasSubstr("a write"));
}

TEST_F(VirtualMemory, MappingsAdjoinShareTheirMemoryAndOutliveTheHandle) {
  Grant(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  ASSERT_EQ(OPZ_DRIVER(cuMemRelease)(handle), CUDA_SUCCESS);
  Ok(Launch(Kernel("p.out[i] = i + 1;"), 1, 2, {At(granule - 4)}));
  EXPECT_THAT(Read(At(granule - 8), 4), ElementsAre(kDirty, 1, 2, kDirty));
  EXPECT_THAT(Read(At(0), 1), ElementsAre(2));
}

TEST_F(VirtualMemory, UnmappingUnderQueuedWorkIsAFault) {
  Grant(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  Ok(cudaMemsetAsync(At(0), 0, 4, stream));
  ASSERT_EQ(OPZ_DRIVER(cuMemUnmap)(base, 2 * granule), CUDA_SUCCESS);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
  EXPECT_THAT(TakeFault(), HasSubstr("unmapped addresses"));
}

TEST_F(VirtualMemory, BadRangesAreRefused) {
  EXPECT_EQ(OPZ_DRIVER(cuMemMap)(base, granule, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(OPZ_DRIVER(cuMemMap)(base + 2 * granule, granule, 0, handle, 0),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(OPZ_DRIVER(cuMemUnmap)(base + 4096, granule), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(OPZ_DRIVER(cuMemAddressFree)(base, 2 * granule), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace opzero::cuda_sim
