// What the simulator's tests share. They reach it only through NVIDIA's API and control.h.
#pragma once

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda_sim {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// What unwritten memory holds.
constexpr int kDirty = -1;

// The parameter of every test kernel.
struct Arguments {
  int* out;
  int* in;
  int64_t n;
};

struct Compiled {
  nvrtcResult result;
  std::string log;
  std::string image;
};

// `text` follows the prelude and a definition of Arguments.
Compiled Compile(std::string_view text, int architecture = 90);
// The text of a kernel whose parameter is `p` and whose thread's place in the grid is `i`.
std::string KernelText(std::string_view body, std::string_view name = "test");
cudaKernel_t Load(std::string_view text, int architecture = 90);
cudaKernel_t Kernel(std::string_view body, int architecture = 90);

// Throws unless the call succeeded, for a test's preparations.
void Ok(cudaError_t error);

class SimulatorTest : public ::testing::Test {
 protected:
  void SetUp() override;
  // Also checks that the test left no fault and no allocation.
  void TearDown() override;

  cudaStream_t NewStream(unsigned flags = cudaStreamNonBlocking);
  cudaEvent_t NewEvent();
  int* Device(size_t count);
  int* Device(const std::vector<int>& values);
  int* Pinned(size_t count);
  // Waits for `stream`, and for nothing else.
  std::vector<int> Read(const int* address, size_t count) const;

  cudaError_t Launch(cudaKernel_t kernel, dim3 blocks, dim3 threads, Arguments arguments) const {
    return LaunchOn(stream, kernel, blocks, threads, arguments);
  }
  static cudaError_t LaunchOn(cudaStream_t on, cudaKernel_t kernel, dim3 grid, dim3 block,
                              Arguments arguments);
  // Launches and waits. Returns the error's name and message, or "", and clears a fault.
  std::string Outcome(cudaKernel_t kernel, dim3 blocks, dim3 threads, Arguments arguments) const;

  cudaStream_t stream = nullptr;

 private:
  size_t allocations_before_ = 0;
  std::vector<void*> device_memory_;
  std::vector<void*> pinned_memory_;
  std::vector<cudaStream_t> streams_;
  std::vector<cudaEvent_t> events_;
};

}  // namespace opzero::cuda_sim
