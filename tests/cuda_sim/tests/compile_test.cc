#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "tests/cuda_sim/compile_cache.h"
#include "tests/cuda_sim/files.h"
#include "tests/cuda_sim/real_nvrtc.h"
#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

namespace fs = std::filesystem;
using Compiling = SimulatorTest;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* earlier = std::getenv(name)) earlier_ = earlier;
    setenv(name, value, 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { setenv(name_, earlier_.c_str(), 1); }

 private:
  const char* name_;
  std::string earlier_;
};

cudaError_t LoadImage(const std::string& image, cudaLibrary_t* library) {
  return cudaLibraryLoadData(library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
}

TEST_F(Compiling, TheRealNvrtcRefusesWhatOnlyTheHostAccepts) {
  const std::string host_only = KernelText("*p.out = opzero::cuda_sim::SimLane();");
  EXPECT_THAT(Compile(host_only).log, HasSubstr("NVRTC failed for sm_90"));
  const ScopedVariable off("OPZERO_SIM_NVRTC", "");
  EXPECT_EQ(Compile(host_only).result, NVRTC_SUCCESS);
}

TEST_F(Compiling, ASampleHasSomeTextsAndTheFirstOfEachFamily) {
  const ScopedVariable sample("OPZERO_SIM_NVRTC_SAMPLE", "8");
  int chosen = 0;
  for (int i = 0; i < 800; ++i) {
    const std::string text = KernelText("*p.out = " + std::to_string(i) + ";");
    chosen += IsChosenForRealNvrtc({text}) ? 1 : 0;
    EXPECT_TRUE(IsChosenForRealNvrtc({text, {{"family" + std::to_string(i), ""}}}));
  }
  EXPECT_NEAR(chosen, 100, 40);
}

TEST_F(Compiling, BothArchitecturesAreChecked) {
  const Compiled compiled = Compile(R"(
    #if __CUDA_ARCH__ == 800
    #error too old
    #endif)");
  EXPECT_THAT(compiled.log, HasSubstr("NVRTC failed for sm_80"));
}

TEST_F(Compiling, ARegisterSpillFails) {
  const auto holding = [](const std::string& count) {
    return Compile("constexpr int kCount = " + count + R"(;
      extern "C" __global__ void __launch_bounds__(1024, 2) test(const __grid_constant__ Arguments p) {
        volatile int* in = p.in;
        int values[kCount];
        #pragma unroll
        for (int at = 0; at < kCount; ++at) values[at] = in[at];
        #pragma unroll
        for (int at = 0; at < kCount; ++at) in[kCount - at] = values[at];
      })");
  };
  EXPECT_EQ(holding("8").result, NVRTC_SUCCESS);
  const Compiled spilling = holding("64");
  EXPECT_EQ(spilling.result, NVRTC_ERROR_COMPILATION);
  EXPECT_THAT(spilling.log, HasSubstr("registers spill"));
}

TEST_F(Compiling, TheBlocksThatLaunchBoundsAskForMustFit) {
  const auto sharing = [](const std::string& words) {
    return Compile("constexpr int kWords = " + words + R"(;
      extern "C" __global__ void __launch_bounds__(256, 4) test(const __grid_constant__ Arguments p) {
        __shared__ int words[kWords];
        words[p.in[threadIdx.x]] = 1;
        BlockBarrier();
        p.out[threadIdx.x] = words[threadIdx.x];
      })");
  };
  EXPECT_EQ(sharing("10240").result, NVRTC_SUCCESS);
  EXPECT_THAT(sharing("10241").log, HasSubstr("40964 bytes of shared memory 3 fit on sm_80"));
}

TEST_F(Compiling, RegistersLimitTheBlocksThatFit) {
  const auto blocks = [](int registers) {
    const std::string report =
        "entry function 'k'\nUsed " + std::to_string(registers) + " registers\n";
    return OccupancyOf(".entry k()\n.maxntid 256, 1, 1\n{}", report, 90).at(0).resident_blocks;
  };
  EXPECT_THAT((std::vector{blocks(16), blocks(80), blocks(81), blocks(128), blocks(129)}),
              ElementsAre(8, 3, 2, 2, 1));
}

TEST_F(Compiling, ASampleHasEveryTextThatAsksForSeveralBlocks) {
  const ScopedVariable sample("OPZERO_SIM_NVRTC_SAMPLE", "1000000");
  IsChosenForRealNvrtc({"the first of its family"});
  EXPECT_FALSE(IsChosenForRealNvrtc({"__launch_bounds__(256) a(int, int)"}));
  EXPECT_FALSE(IsChosenForRealNvrtc({"__launch_bounds__(256, 1) a()"}));
  EXPECT_TRUE(
      IsChosenForRealNvrtc({"__launch_bounds__(256, 1) a() __launch_bounds__(256, 2) b()"}));
}

TEST_F(Compiling, ANegationThatPtxasMistranslatesFails) {
  for (const char* body : {"int a = -p.in[0], b = p.in[1], c = p.in[2];"
                           "a = a > b ? a : b; *p.out = a > c ? a : c;",
                           "*p.out = static_cast<short>(-*reinterpret_cast<short*>(p.in));"}) {
    EXPECT_THAT(Compile(KernelText(body)).log, HasSubstr("mistranslate a negation")) << body;
  }
}

TEST_F(Compiling, AnIntrinsicOutsideThePreludeFails) {
  const Compiled compiled = Compile(KernelText("__syncthreads();"));
  EXPECT_EQ(compiled.result, NVRTC_ERROR_COMPILATION);
  EXPECT_THAT(compiled.log, HasSubstr("__syncthreads"));
}

TEST_F(Compiling, SharedMemoryIsLimitedWithOrWithoutTheRealNvrtc) {
  const auto text = [](const std::string& words) {
    return KernelText("__shared__ int tile[" + words + "]; tile[p.n] = 1; *p.out = tile[0];");
  };
  int* out = Device(1);
  EXPECT_EQ(Outcome(Load(text("12288")), 1, 1, {out}), "");
  EXPECT_THAT(Compile(text("12289")).log, HasSubstr("too much shared data"));
  const ScopedVariable off("OPZERO_SIM_NVRTC", "");
  EXPECT_THAT(Outcome(Load(text("12289")), 1, 1, {out}), HasSubstr("49156 bytes of shared memory"));
}

TEST_F(Compiling, AMissingCompilerIsNamed) {
  const ScopedVariable compiler("OPZERO_SIM_CXX", "no-such-compiler");
  EXPECT_THAT(Compile(KernelText("")).log, HasSubstr("cannot find no-such-compiler"));
}

TEST_F(Compiling, TheVersionIsNoRealOneAndTellsWhetherKernelsAreChecked) {
  int major = 0;
  int checked = 0;
  int unchecked = 0;
  nvrtcVersion(&major, &checked);
  const ScopedVariable off("OPZERO_SIM_NVRTC", "");
  nvrtcVersion(&major, &unchecked);
  EXPECT_GT(major, 1000);
  EXPECT_NE(checked, unchecked);
}

TEST_F(Compiling, ALibraryHoldsSeveralKernelsUntilItIsUnloaded) {
  const uint64_t compilations = CompilationCount();
  const Compiled compiled =
      Compile(KernelText("*p.out = 1;", "one") + KernelText("*p.out = 2;", "two"));
  EXPECT_EQ(CompilationCount(), compilations + 1);
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  Ok(LoadImage(compiled.image, &library));
  EXPECT_EQ(cudaLibraryGetKernel(&kernel, library, "three"), cudaErrorSymbolNotFound);
  Ok(cudaLibraryGetKernel(&kernel, library, "two"));
  int* out = Device(1);
  Ok(Launch(kernel, 1, 1, {out}));
  EXPECT_THAT(Read(out, 1), ElementsAre(2));

  Ok(Launch(kernel, 1, 1, {out}));
  Ok(cudaLibraryUnload(library));
  EXPECT_EQ(Launch(kernel, 1, 1, {out}), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
  EXPECT_THAT(TakeFault(), HasSubstr("after its library was unloaded"));
}

TEST_F(Compiling, ADamagedImageDoesNotLoad) {
  const std::string image = Compile(KernelText("")).image;
  cudaLibrary_t library = nullptr;
  for (const size_t at : {size_t{0}, size_t{28}, image.size() / 2, image.size() - 1}) {
    std::string damaged = image;
    damaged[at] ^= 1;
    EXPECT_EQ(LoadImage(damaged, &library), cudaErrorInvalidKernelImage) << at;
  }
}

class Cache : public ::testing::Test {
 protected:
  void SetUp() override { fs::create_directories(parent); }
  void TearDown() override { fs::remove_all(parent); }

  static Digest Key(int number) { return Digest().Add(std::to_string(number)); }
  fs::path Folder() const { return fs::directory_iterator(parent)->path(); }

  const fs::path parent = fs::path(::testing::TempDir()) / ("cache" + std::to_string(getpid()));
};

TEST_F(Cache, OutlivesItsWriter) {
  CompileCache(parent).Store(Key(1), "one");
  CompileCache(parent).Store(Key(2), "");
  EXPECT_EQ(CompileCache(parent).Find(Key(1)), "one");
  EXPECT_EQ(CompileCache(parent).Find(Key(2)), "");
  EXPECT_EQ(CompileCache(parent).Find(Key(3)), std::nullopt);
}

TEST_F(Cache, ADamagedEntryIsAMiss) {
  const CompileCache cache(parent);
  cache.Store(Key(1), "value");
  const fs::path entry = Folder() / Key(1).Hex();
  const std::string whole = ReadFile(entry);
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), whole + "x"}) {
    ASSERT_TRUE(WriteFile(entry, damaged));
    EXPECT_EQ(cache.Find(Key(1)), std::nullopt);
  }
}

TEST_F(Cache, AnUnusableOrPublicFolderKeepsNothing) {
  CompileCache(parent).Store(Key(1), "one");
  fs::permissions(Folder(), fs::perms::others_write, fs::perm_options::add);
  for (const fs::path& place : {parent, parent / "missing", fs::path()}) {
    const CompileCache cache(place);
    cache.Store(Key(1), "one");
    EXPECT_EQ(cache.Find(Key(1)), std::nullopt) << place;
  }
}

TEST_F(Cache, WhenFullKeepsTheEntriesUsedLast) {
  const CompileCache cache(parent);
  for (int number = 0; number < 5; ++number) {
    cache.Store(Key(number), "");
    fs::last_write_time(Folder() / Key(number).Hex(),
                        fs::file_time_type::clock::now() - std::chrono::hours(10 - number));
  }
  cache.Find(Key(0));
  const CompileCache smaller(parent, 4);
  for (int number = 0; number < 5; ++number) {
    EXPECT_EQ(smaller.Find(Key(number)).has_value(), number == 0 || number == 4) << number;
  }
}

}  // namespace
}  // namespace opzero::cuda_sim
