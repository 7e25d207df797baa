#include "backends/cuda/jit/device_kernel.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "backends/cuda/jit/disk_cache.h"
#include "backends/cuda/testing/device_buffer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opdev/error.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::Le;

KernelSource Source() {
  return {"twice", R"(
    struct Parameters { char* value; };
    extern "C" __global__ void twice(const __grid_constant__ Parameters p) { *p.value *= 2; })"};
}

void LoadAndRun() {
  const DeviceScope scope;
  const DeviceBuffer buffer(Bytes{std::byte{21}});
  const std::byte* parameter = buffer.data();
  DeviceKernel::Load(Source()).Launch({}, static_cast<const void*>(&parameter), nullptr);
  op::Require(buffer.Read()[0] == std::byte{42}, "the kernel's result is wrong");
}

constexpr int kFailed = 100;

// Runs `body` in new processes, all at once, and gives the number of kernels that each compiled.
// This process never starts CUDA, so they all begin with nothing in memory.
std::vector<int> CompilationsIn(int processes, void (*body)() = LoadAndRun) {
  std::vector<pid_t> children(processes);
  for (pid_t& child : children) {
    child = fork();
    if (child != 0) continue;
    try {
      body();
      _exit(testing::Test::HasFailure() ? kFailed : static_cast<int>(cuda_sim::CompilationCount()));
    } catch (const op::Error& error) {
      std::cerr << error.what() << '\n';
      _exit(kFailed);
    }
  }
  std::vector<int> counts;
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    counts.push_back(WIFEXITED(status) ? WEXITSTATUS(status) : kFailed);
  }
  return counts;
}

class DeviceKernelTest : public testing::Test {
 protected:
  DeviceKernelTest() {
    fs::remove_all(folder_);
    setenv("OPZERO_CACHE_DIR", folder_.c_str(), 1);
  }

  fs::path folder_ = fs::path(testing::TempDir()) / "device_kernels";
};

TEST_F(DeviceKernelTest, RacingProcessesLeaveAKernelThatTheNextNeedNotCompile) {
  EXPECT_THAT(CompilationsIn(8), Each(Le(1)));
  EXPECT_THAT(CompilationsIn(1), ElementsAre(0));
}

TEST_F(DeviceKernelTest, ADamagedFileCostsOneCompilation) {
  ASSERT_THAT(CompilationsIn(1), ElementsAre(1));
  const fs::path file = *fs::directory_iterator(folder_);
  const auto expect_repair = [] {
    EXPECT_THAT(CompilationsIn(1), ElementsAre(1));
    EXPECT_THAT(CompilationsIn(1), ElementsAre(0));
  };
  fs::resize_file(file, 0);
  expect_repair();
  fs::resize_file(file, fs::file_size(file) / 2);
  expect_repair();
  std::fstream(file).seekp(-100, std::ios::end).put('\x5A');
  expect_repair();
}

TEST_F(DeviceKernelTest, ACachedKernelThatDoesNotLoadIsCompiledAgain) {
  ASSERT_THAT(CompilationsIn(1), ElementsAre(1));
  const DiskCache cache(folder_);
  for (const int architecture : {80, 90}) {
    cache.Store(CompilationKey(Source(), architecture), std::string(1000, 'x'));
  }
  EXPECT_THAT(CompilationsIn(1), ElementsAre(1));
}

TEST_F(DeviceKernelTest, WithoutADiskThreadsStillShareOneCompilation) {
  std::ofstream(folder_) << "a file in the folder's place";
  const auto race = [] {
    std::vector<std::jthread> threads(8);
    for (std::jthread& thread : threads) thread = std::jthread(LoadAndRun);
  };
  EXPECT_THAT(CompilationsIn(2, race), ElementsAre(1, 1));
}

TEST_F(DeviceKernelTest, EachArchitectureGetsItsOwnCode) {
  const auto on_both_devices = [] {
    for (const int device : {0, 1, 0}) {
      thread_device = device;
      LoadAndRun();
    }
  };
  EXPECT_THAT(CompilationsIn(1, on_both_devices), ElementsAre(2));
}

TEST_F(DeviceKernelTest, AFailedCompilationIsNotRemembered) {
  const auto fail_then_retry = [] {
    cuda_sim::FailNth(cuda_sim::Call::kCompilation, 1);
    EXPECT_THROW(LoadAndRun(), op::Error);
    LoadAndRun();
  };
  EXPECT_THAT(CompilationsIn(1, fail_then_retry), ElementsAre(2));
}

}  // namespace
}  // namespace opzero::cuda
