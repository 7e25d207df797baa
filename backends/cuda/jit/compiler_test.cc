#include "backends/cuda/jit/compiler.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

// Also the parts that no fused kernel uses.
constexpr const char* kWholePrelude = R"(#include "opzero/prelude.cuh"
struct Parameters { uint32_t* words; uint64_t* longs; double* values; };
template <typename T> T Exercise(T* at, T x) {
  x += AtomicAdd(at, x) + AtomicMin(at, x) + AtomicMax(at, x) + AtomicCompareAndSwap(at, x, T{1});
  return MulHigh(x, *at) + PopCount(x) + CountLeadingZeros(x);
}
extern "C" __global__ void whole(const __grid_constant__ Parameters p) {
  uint32_t x = Exercise(p.words, threadIdx.x) + Exercise(p.longs, uint64_t{threadIdx.x});
  x += AtomicOr(p.words, x) + AtomicExchange(p.words, x) + MatchAny(x) + BlockCount(x & 1);
  x += Ballot(x & 2) + VoteAny(x & 4) + VoteAll(x & 8);
  WarpBarrier();
  DeviceFence();
  p.values[x] = Shuffle(ShuffleUp(ShuffleDown(p.values[0], 1), 2), 3);
})";

TEST(CompilerTest, CompilesTheWholePreludeToACubin) {
  EXPECT_THAT(Compilation({"whole", kWholePrelude}, 80).Cubin(), StartsWith("\177ELF"));
}

TEST(CompilerTest, AFailureNamesTheKernelAndTheCause) {
  const auto compile = [](const char* text, int architecture) {
    return [=] { return Compilation({"broken", text}, architecture); };
  };
  EXPECT_THAT(compile("int x = missing;", 90),
              ThrowsMessage<op::Error>(AllOf(HasSubstr("broken"), HasSubstr("missing"))));
  EXPECT_THAT(compile("", 70), ThrowsMessage<op::Error>(HasSubstr("sm_70")));
}

TEST(CompilerTest, TheKeyHoldsAllThatTheCubinDependsOn) {
  constexpr Header kOld[] = {{"a.cuh", "// old"}};
  constexpr Header kNew[] = {{"a.cuh", "// new"}};
  const std::string key = CompilationKey({"k", "text", kOld}, 90);
  EXPECT_EQ(key, CompilationKey({"k", "text", kOld}, 90));
  EXPECT_NE(key, CompilationKey({"k", "other", kOld}, 90));
  EXPECT_NE(key, CompilationKey({"k", "text", kNew}, 90));
  EXPECT_NE(key, CompilationKey({"k", "text", kOld}, 80));
  int major = 0;
  int minor = 0;
  ASSERT_EQ(nvrtcVersion(&major, &minor), NVRTC_SUCCESS);
  EXPECT_THAT(key, AllOf(HasSubstr(std::to_string(major) + "." + std::to_string(minor)),
                         HasSubstr("--fmad=false"), HasSubstr("ShuffleXor")));
}

}  // namespace
}  // namespace opzero::cuda
