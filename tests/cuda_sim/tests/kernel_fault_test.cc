// Each test plants a mistake in a kernel and sees it caught, beside the correct twin that passes.

#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

using ::testing::AllOf;
using KernelFault = SimulatorTest;

TEST_F(KernelFault, MissingBarrier) {
  cudaKernel_t mirror = Kernel(R"(
    __shared__ int tile[64];
    tile[i] = i;
    if (p.n) BlockBarrier();
    p.out[i] = tile[63 - i];)");
  int* out = Device(64);
  for (const bool reverse : {false, true}) {
    SetReverseOrder(reverse);
    EXPECT_THAT(Outcome(mirror, 1, 64, {out, nullptr, 0}), HasSubstr("no barrier between"));
    EXPECT_EQ(Outcome(mirror, 1, 64, {out, nullptr, 1}), "");
    EXPECT_EQ(Read(out, 64)[1], 62);
  }
}

// In either order of threads the result would be right, so only the race check can tell.
TEST_F(KernelFault, MissingBarrierBeforeAnArrayIsReused) {
  cudaKernel_t kernel = Kernel(R"(
    __shared__ int value;
    if (i == 0) value = 1;
    BlockBarrier();
    p.out[i] = value;
    if (p.n) BlockBarrier();
    if (i == 40) value = 1;)");
  int* out = Device(64);
  EXPECT_THAT(Outcome(kernel, 1, 64, {out, nullptr, 0}),
              HasSubstr("thread 40: a race at offset 0 of a shared array of 4 bytes: no barrier "
                        "between a read by thread 0 and a write"));
  EXPECT_EQ(Outcome(kernel, 1, 64, {out, nullptr, 1}), "");
}

TEST_F(KernelFault, ThreadsMayAllWriteAFlagButNotReadItBack) {
  cudaKernel_t kernel = Kernel(R"(
    __shared__ volatile int flag;
    flag = 1;
    if (p.n) BlockBarrier();
    if (i == 63) *p.out = flag;)");
  int* out = Device(1);
  EXPECT_THAT(Outcome(kernel, 1, 64, {out, nullptr, 0}),
              HasSubstr("a write by thread 0 and a read"));
  EXPECT_EQ(Outcome(kernel, 1, 64, {out, nullptr, 1}), "");
}

TEST_F(KernelFault, RacesAreFoundToTheByte) {
  cudaKernel_t kernel = Kernel(R"(
    __shared__ int words[2];
    char* bytes = reinterpret_cast<char*>(words);
    if (i == 0) words[0] = 1;
    if (i == 0) bytes[5] = 1;
    if (i == 1) *p.out = bytes[p.n];)");
  int* out = Device(1);
  for (int64_t byte = 0; byte < 8; ++byte) {
    EXPECT_EQ(Outcome(kernel, 1, 2, {out, nullptr, byte}).empty(), byte == 4 || byte > 5) << byte;
  }
}

TEST_F(KernelFault, AShuffleIsNoBarrier) {
  cudaKernel_t kernel = Kernel(R"(
    __shared__ int tile[64];
    tile[i] = i;
    if (p.n) BlockBarrier(); else p.out[i] = Shuffle(i, 0);
    p.out[i] = tile[i ^ 1];)");
  int* out = Device(64);
  EXPECT_THAT(Outcome(kernel, 1, 64, {out, nullptr, 0}), HasSubstr("a race"));
  EXPECT_EQ(Outcome(kernel, 1, 64, {out, nullptr, 1}), "");
}

TEST_F(KernelFault, ThreadsThatSkipABarrierOrAShuffle) {
  cudaKernel_t kernel = Kernel(R"(
    if (p.n == 1 && i == 5) return;
    BlockBarrier();
    if (p.n == 2 && i == 5) return;
    p.out[i] = Shuffle(i, 0);)");
  int* out = Device(64);
  EXPECT_THAT(Outcome(kernel, 1, 64, {out, nullptr, 1}),
              HasSubstr("63 wait for the block, 0 for their warp, and 1 have returned"));
  EXPECT_THAT(Outcome(kernel, 1, 64, {out, nullptr, 2}), HasSubstr("31 for their warp"));
  EXPECT_EQ(Outcome(kernel, 1, 64, {out, nullptr, 0}), "");
}

TEST_F(KernelFault, OneElementOverrun) {
  cudaKernel_t copy = Kernel("if (i < p.n) p.out[i] = p.in[i];");
  int* exact = Device(100);
  int* roomy = Device(101);
  EXPECT_EQ(Outcome(copy, 2, 64, {exact, roomy, 100}), "");
  EXPECT_THAT(Outcome(copy, 2, 64, {exact, roomy, 101}),
              AllOf(HasSubstr("cudaErrorIllegalAddress: kernel test, block (1, 0, 0), thread 36: a "
                              "write of 4 bytes"),
                    HasSubstr("offset 400 of 400 bytes of memory on device 0")));
  EXPECT_THAT(Outcome(copy, 2, 64, {roomy, exact, 101}), HasSubstr("a read of 4 bytes"));
  EXPECT_THAT(Outcome(copy, 2, 64, {roomy, exact - 1, 1}), HasSubstr("offset -4 of 400 bytes"));
}

TEST_F(KernelFault, OverrunOfAFlushAllocation) {
  cudaKernel_t poke = Kernel("p.out[p.n] = 1;");
  for (const Edge edge : {Edge::kStart, Edge::kEnd}) {
    auto* flush = static_cast<int*>(AllocateFlush(3 * sizeof(int), edge));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(flush + (edge == Edge::kEnd ? 3 : 0)) % 4096, 0);
    for (int64_t index = -1; index <= 3; ++index) {
      EXPECT_EQ(Outcome(poke, 1, 1, {flush, nullptr, index}).empty(), index >= 0 && index < 3);
    }
    FreeFlush(flush);
  }
}

TEST_F(KernelFault, OverrunByEveryKindOfAccess) {
  cudaKernel_t kernel = Kernel(R"(
    struct Triple { int a, b, c; };
    int values[4] = {};
    if (p.n == 0) LoadVector<4>(values, p.in);
    if (p.n == 1) StoreVector<4>(p.in, values);
    if (p.n == 2) p.in[3] += 1;
    if (p.n == 3) *reinterpret_cast<Triple*>(p.out) = *reinterpret_cast<const Triple*>(p.in + 1);
    if (p.n == 4) memcpy(p.out, p.in, 16);
    if (p.n == 5) memset(p.in, 0, 13);
    if (p.n == 6) p.out[0] = reinterpret_cast<const Half*>(p.in)[6].bits;)");
  int* fits = Device(4);
  int* is_short = Device(3);
  for (int64_t kind = 0; kind <= 6; ++kind) {
    EXPECT_EQ(Outcome(kernel, 1, 1, {fits, Device(4), kind}), "") << kind;
    EXPECT_THAT(Outcome(kernel, 1, 1, {fits, is_short, kind}), HasSubstr("offset 12 of 12"))
        << kind;
  }
}

TEST_F(KernelFault, OverrunOfASharedOrLocalArray) {
  cudaKernel_t shared = Kernel(R"(
    __shared__ int first[64];
    __shared__ int second[64];
    int* volatile chosen = p.in ? first : second;
    chosen[p.n] = 1;)");
  cudaKernel_t local = Kernel("int values[4] = {1, 2, 3, 4}; p.out[0] = values[p.n];");
  int* out = Device(1);
  EXPECT_EQ(Outcome(shared, 1, 1, {out, out, 63}), "");
  EXPECT_THAT(Outcome(shared, 1, 1, {out, out, 64}), HasSubstr("outside a shared array"));
  EXPECT_THAT(Outcome(shared, 1, 1, {out, nullptr, -1}), HasSubstr("outside a shared array"));
  EXPECT_EQ(Outcome(local, 1, 1, {out, nullptr, 3}), "");
  EXPECT_THAT(Outcome(local, 1, 1, {out, nullptr, 4}), HasSubstr("an index is outside its array"));
}

TEST_F(KernelFault, MisalignedVectorLoadOrStore) {
  cudaKernel_t copy = Kernel("int v[4]; LoadVector<4>(v, p.in); StoreVector<4>(p.out, v);");
  int* memory = Device(16);
  EXPECT_EQ(Outcome(copy, 1, 1, {memory + 8, memory + 4}), "");
  EXPECT_THAT(Outcome(copy, 1, 1, {memory + 8, memory + 2}),
              HasSubstr("cudaErrorMisalignedAddress: kernel test, block (0, 0, 0), thread 0: a "
                        "vector load"));
  EXPECT_THAT(Outcome(copy, 1, 1, {memory + 9, memory}), HasSubstr("a vector store"));
}

TEST_F(KernelFault, MisalignedScalar) {
  cudaKernel_t kernel =
      Kernel("*reinterpret_cast<int*>(reinterpret_cast<char*>(p.out) + p.n) = 1;");
  int* out = Device(2);
  EXPECT_EQ(Outcome(kernel, 1, 1, {out, nullptr, 4}), "");
  EXPECT_THAT(Outcome(kernel, 1, 1, {out, nullptr, 2}), HasSubstr("cudaErrorMisalignedAddress"));
}

TEST_F(KernelFault, MemoryThatTheDeviceCannotReach) {
  cudaKernel_t poke = Kernel("*p.out = 7;");
  int pageable = 0;
  EXPECT_THAT(Outcome(poke, 1, 1, {&pageable}), HasSubstr("pageable host memory"));
  EXPECT_EQ(pageable, 0);
  EXPECT_THAT(Outcome(poke, 1, 1, {nullptr}), HasSubstr("reaches 0x0,"));

  void* freed = nullptr;
  Ok(cudaMalloc(&freed, 4));
  Ok(cudaFree(freed));
  Device(1);
  EXPECT_THAT(Outcome(poke, 1, 1, {static_cast<int*>(freed)}), HasSubstr("freed memory"));

  int* pinned = Pinned(1);
  EXPECT_EQ(Outcome(poke, 1, 1, {pinned}), "");
  EXPECT_EQ(*pinned, 7);
}

TEST_F(KernelFault, AnotherDevicesMemoryNeedsPeerAccess) {
  cudaKernel_t poke = Kernel("*p.out = 7;");
  Ok(cudaSetDevice(1));
  int* remote = Device(1);
  Ok(cudaSetDevice(0));
  EXPECT_THAT(Outcome(poke, 1, 1, {remote}), HasSubstr("to which device 0 has no such access"));
  Ok(cudaDeviceEnablePeerAccess(1, 0));
  EXPECT_EQ(cudaDeviceEnablePeerAccess(1, 0), cudaErrorPeerAccessAlreadyEnabled);
  EXPECT_EQ(Outcome(poke, 1, 1, {remote}), "");
  EXPECT_THAT(Read(remote, 1), ElementsAre(7));
  Ok(cudaDeviceDisablePeerAccess(1));
}

TEST_F(KernelFault, TrapsDoNotCrashTheProcess) {
  cudaKernel_t divide = Kernel("p.out[0] = 100 / p.n;");
  cudaKernel_t deep = Kernel("volatile char bytes[400000]; bytes[p.n] = 1; p.out[0] = bytes[0];");
  int* out = Device(1);
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_THAT(Outcome(divide, 1, 1, {out, nullptr, 0}), HasSubstr("division by zero"));
    EXPECT_THAT(Outcome(deep, 1, 1, {out, nullptr, 0}), HasSubstr("stack overflow"));
  }
  EXPECT_EQ(Outcome(divide, 1, 1, {out, nullptr, 5}), "");
}

TEST_F(KernelFault, AFaultStopsEverythingUntilItIsTaken) {
  cudaKernel_t poke = Kernel("*p.out = 7;");
  int* pinned = Pinned(1);
  Ok(Launch(poke, 1, 1, {nullptr}));
  Ok(Launch(poke, 1, 1, {pinned}));
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 4), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_THAT(TakeFault(), HasSubstr("kernel test"));
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(*pinned, kDirty);
}

TEST_F(KernelFault, GridAndBlockLimits) {
  cudaKernel_t idle = Kernel("");
  const uint64_t launches = LaunchCount();
  EXPECT_EQ(Outcome(idle, {1, 65'536}, 1, {}),
            "cudaErrorInvalidConfiguration: grid y is 65536, outside 1 to 65535");
  EXPECT_THAT(Outcome(idle, {1, 1, 65'536}, 1, {}), HasSubstr("grid z"));
  EXPECT_THAT(Outcome(idle, 1U << 31, 1, {}), HasSubstr("grid x"));
  EXPECT_THAT(Outcome(idle, 0, 1, {}), HasSubstr("grid x is 0"));
  EXPECT_THAT(Outcome(idle, 1, 1025, {}), HasSubstr("block x"));
  EXPECT_THAT(Outcome(idle, 1, {1, 1, 65}, {}), HasSubstr("block z"));
  EXPECT_THAT(Outcome(idle, 1, {64, 17}, {}), HasSubstr("1088 threads"));
  EXPECT_EQ(LaunchCount(), launches);
  EXPECT_EQ(Outcome(idle, {1, 65'535}, 1, {}), "");
  EXPECT_EQ(Outcome(idle, 65'536, 1, {}), "");
  EXPECT_EQ(Outcome(idle, 1, {16, 1, 64}, {}), "");
  EXPECT_EQ(LaunchCount(), launches + 3);
}

TEST_F(KernelFault, LaunchBounds) {
  cudaKernel_t bounded = Load(R"(
    constexpr int kThreads = 32;
    // This __global__ comment(is no kernel).
    extern "C" __global__ void __launch_bounds__((kThreads + kThreads), 1)
    test(const __grid_constant__ Arguments p) {})");
  EXPECT_EQ(Outcome(bounded, 1, 64, {}), "");
  EXPECT_THAT(Outcome(bounded, 1, 96, {}), HasSubstr("above the __launch_bounds__ of test"));
}

TEST_F(KernelFault, TheWrongDevice) {
  cudaKernel_t for_first = Kernel("", 90);
  cudaKernel_t for_second = Kernel("", 80);
  EXPECT_THAT(Outcome(for_second, 1, 1, {}), HasSubstr("cudaErrorNoKernelImageForDevice"));
  Ok(cudaSetDevice(1));
  EXPECT_THAT(Outcome(for_first, 1, 1, {}), HasSubstr("the stream is on device 0"));
  stream = NewStream();
  EXPECT_EQ(Outcome(for_second, 1, 1, {}), "");
}

}  // namespace
}  // namespace opzero::cuda_sim
