// Correct kernels give the results that CUDA's documents promise.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

class InEitherOrder : public SimulatorTest, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    SimulatorTest::SetUp();
    SetReverseOrder(GetParam());
  }
};

INSTANTIATE_TEST_SUITE_P(Kernel, InEitherOrder, ::testing::Bool());

std::vector<int> Iota(size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST_P(InEitherOrder, EveryThreadRunsOnceAndKeepsItsIndexAcrossABarrier) {
  cudaKernel_t kernel = Kernel(R"(
    const int ticket = (*p.in)++;  // Simulated threads take turns.
    BlockBarrier();
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    p.out[block * blockDim.x * blockDim.y * blockDim.z + thread] = ticket;)");
  constexpr size_t kThreads = size_t{24} * 105;
  int* out = Device(kThreads);
  Ok(Launch(kernel, {2, 3, 4}, {5, 3, 7}, {out, Device(std::vector{0})}));
  std::vector<int> expected = Iota(kThreads);
  if (GetParam()) std::ranges::reverse(expected);
  EXPECT_EQ(Read(out, kThreads), expected);
}

TEST_P(InEitherOrder, ABlockReductionOfEverySize) {
  cudaKernel_t sum = Kernel(R"(
    __shared__ int partial[32];
    int total = 0;
    for (int at = threadIdx.x; at < p.n; at += blockDim.x) total += p.in[blockIdx.x * p.n + at];
    for (int bits = 16; bits > 0; bits /= 2) total += ShuffleXor(total, bits);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = total;
    BlockBarrier();
    if (threadIdx.x >= 32) return;
    total = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
    for (int bits = 16; bits > 0; bits /= 2) total += ShuffleXor(total, bits);
    if (threadIdx.x == 0) p.out[blockIdx.x] = total;)");
  int* in = Device(Iota(6000));
  for (const unsigned threads : {32, 96, 256, 1024}) {
    int* out = Device(3);
    Ok(Launch(sum, 3, threads, {out, in, 2000}));
    EXPECT_THAT(Read(out, 3), ElementsAre(1'999'000, 5'999'000, 9'999'000)) << threads;
  }
}

TEST_P(InEitherOrder, ShufflesAndCounts) {
  cudaKernel_t kernel = Kernel(R"(
    struct Wide { int a, b, c; };
    int* out = p.out + 4 * i;
    out[0] = Shuffle(i, 35);
    out[1] = ShuffleUp(Wide{0, 0, i}, 2).c;
    out[2] = ShuffleXor(double(i), 5);
    out[3] = BlockCount(i % 3 == 0);)");
  int* out = Device(size_t{4} * 64);
  Ok(Launch(kernel, 1, 64, {out}));
  for (int i = 0; i < 64; ++i) {
    const int lane = i % 32;
    EXPECT_THAT(Read(out + ptrdiff_t{4} * i, 4),
                ElementsAre(i - lane + 3, lane < 2 ? i : i - 2, i ^ 5, 22));
  }
}

TEST_P(InEitherOrder, SharedMemoryIsDirtyInEveryBlock) {
  cudaKernel_t kernel = Kernel("__shared__ int word; p.out[i] = word; word = 5;");
  int* out = Device(3);
  Ok(cudaMemsetAsync(out, 0, 12, stream));
  Ok(Launch(kernel, 3, 1, {out}));
  EXPECT_THAT(Read(out, 3), Each(kDirty));
}

using KernelTest = SimulatorTest;

TEST_F(KernelTest, HalfAndBFloat16RoundToEven) {
  cudaKernel_t kernel = Kernel(R"(
    const float x = BitCast<float>(p.in[i]);
    p.out[3 * i] = ToHalf(x).bits;
    p.out[3 * i + 1] = ToBFloat16(x).bits;
    p.out[3 * i + 2] = ToFloat(ToHalf(x)) == x && ToFloat(ToBFloat16(x)) == x;)");
  std::vector<int> in;
  for (const float x : {-2.5F, 1 + 0x1p-11F, 1 + 0x3p-8F, 65'520.0F, 0x1p-24F, -NAN}) {
    in.push_back(std::bit_cast<int>(x));
  }
  int* out = Device(18);
  Ok(Launch(kernel, 1, 6, {out, Device(in)}));
  EXPECT_THAT(Read(out, 18), ElementsAre(0xC100, 0xC020, 1, 0x3C00, 0x3F80, 0, 0x3C0C, 0x3F82, 0,
                                         0x7C00, 0x4780, 0, 1, 0x3380, 1, 0x7FFF, 0x7FFF, 0));
}

TEST_F(KernelTest, ArithmeticIsNotContracted) {
  cudaKernel_t kernel = Kernel(R"(
    const float x = BitCast<float>(p.in[0]);
    static_assert(sizeof(exp(x)) == 4 && sizeof(pow(double(x), 2.0)) == 8);
    p.out[0] = (x * x - 1) * 0x1p26f;
    p.out[1] = fma(x, x, -1.0f) * 0x1p26f;
    p.out[2] = 1000 * exp(float(p.n)) + erf(double(p.n));
    p.out[3] = MulHigh(uint64_t(p.n) << 63, uint64_t{10});)");
  int* out = Device(4);
  Ok(Launch(kernel, 1, 1, {out, Device(std::vector{std::bit_cast<int>(1 + 0x1p-13F)}), 1}));
  EXPECT_THAT(Read(out, 4), ElementsAre(16'384, 16'385, 2719, 5));
}

TEST_F(KernelTest, AccessesMaySpanThePiecesInWhichMemoryOpens) {
  cudaKernel_t copy = Kernel(R"(
    struct Triple { int a, b, c; };
    const Triple* in = reinterpret_cast<const Triple*>(p.in);
    if (i < p.n) reinterpret_cast<Triple*>(p.out)[i] = in[i];)");
  constexpr int64_t kTriples = 600'000;
  const std::vector<int> values = Iota(3 * kTriples);
  int* out = Device(values.size());
  Ok(Launch(copy, kTriples / 256 + 1, 256, {out, Device(values), kTriples}));
  EXPECT_TRUE(Read(out, values.size()) == values);
}

}  // namespace
}  // namespace opzero::cuda_sim
