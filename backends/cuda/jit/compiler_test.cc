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

constexpr const char* kUsesThePrelude = R"(#include "opzero/prelude.cuh"
struct Parameters { uint64_t* longs; double* values; };
extern "C" __global__ void small(const __grid_constant__ Parameters p) {
  const uint64_t x = MulHigh(*p.longs, uint64_t{threadIdx.x}) + BlockCount(threadIdx.x & 1);
  p.values[x] = Shuffle(ShuffleUp(p.values[0], 2), 3);
})";

TEST(CompilerTest, CompilesToACubin) {
  EXPECT_THAT(Compilation({"small", kUsesThePrelude}, 80).Cubin(), StartsWith("\177ELF"));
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
