#include "tests/cuda_sim/tests/support.h"

#include <array>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"

namespace opzero::cuda_sim {
namespace {

// The back end's own, so that the real NVRTC accepts what these tests run.
constexpr auto kPrelude = std::to_array<std::pair<const char*, const char*>>({
#include "tests/cuda_sim/tests/real_prelude.inc"
});

}  // namespace

Compiled Compile(std::string_view text, int architecture) {
  const std::string source = absl::StrCat(
      "#include \"opzero/prelude.cuh\"\nstruct Arguments { int* out; int* in; int64_t n; };\n",
      text);
  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  const std::array options = {target.c_str(), "-default-device", "-std=c++20", "--fmad=false"};
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source.c_str(), "test.cu", 1, &kPrelude[0].second,
                     &kPrelude[0].first);
  Compiled compiled = {nvrtcCompileProgram(program, options.size(), options.data())};
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  compiled.log.resize(size - 1);
  nvrtcGetProgramLog(program, compiled.log.data());
  nvrtcGetCUBINSize(program, &size);
  compiled.image.resize(size);
  nvrtcGetCUBIN(program, compiled.image.data());
  nvrtcDestroyProgram(&program);
  return compiled;
}

std::string KernelText(std::string_view body, std::string_view name) {
  return absl::StrCat("extern \"C\" __global__ void ", name,
                      "(const __grid_constant__ Arguments p) {\n"
                      "const int i = blockIdx.x * blockDim.x + threadIdx.x;\n",
                      body, "\n}\n");
}

cudaKernel_t Load(std::string_view text, int architecture) {
  const Compiled compiled = Compile(text, architecture);
  if (compiled.result != NVRTC_SUCCESS) throw std::runtime_error(compiled.log);
  cudaLibrary_t library = nullptr;
  Ok(cudaLibraryLoadData(&library, compiled.image.data(), nullptr, nullptr, 0, nullptr, nullptr,
                         0));
  cudaKernel_t kernel = nullptr;
  Ok(cudaLibraryGetKernel(&kernel, library, "test"));
  return kernel;
}

cudaKernel_t Kernel(std::string_view body, int architecture) {
  return Load(KernelText(body), architecture);
}

void Ok(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

void SimulatorTest::SetUp() {
  allocations_before_ = LiveAllocationCount();
  cudaGetLastError();
  stream = NewStream();
}

void SimulatorTest::TearDown() {
  EXPECT_EQ(TakeFault(), "");
  for (void* address : device_memory_) EXPECT_EQ(cudaFree(address), cudaSuccess);
  for (void* address : pinned_memory_) EXPECT_EQ(cudaFreeHost(address), cudaSuccess);
  for (cudaStream_t created : streams_) cudaStreamDestroy(created);
  for (cudaEvent_t created : events_) cudaEventDestroy(created);
  EXPECT_EQ(LiveAllocationCount(), allocations_before_);
  SetReverseOrder(false);
  cudaSetDevice(0);
}

cudaStream_t SimulatorTest::NewStream(unsigned flags) {
  Ok(cudaStreamCreateWithFlags(&streams_.emplace_back(), flags));
  return streams_.back();
}

cudaEvent_t SimulatorTest::NewEvent() {
  Ok(cudaEventCreate(&events_.emplace_back()));
  return events_.back();
}

int* SimulatorTest::Device(size_t count) {
  Ok(cudaMalloc(&device_memory_.emplace_back(), count * sizeof(int)));
  return static_cast<int*>(device_memory_.back());
}

int* SimulatorTest::Device(const std::vector<int>& values) {
  int* address = Device(values.size());
  Ok(cudaMemcpy(address, values.data(), values.size() * sizeof(int), cudaMemcpyHostToDevice));
  Ok(cudaStreamSynchronize(nullptr));
  return address;
}

int* SimulatorTest::Pinned(size_t count) {
  Ok(cudaHostAlloc(&pinned_memory_.emplace_back(), count * sizeof(int), cudaHostAllocMapped));
  return static_cast<int*>(pinned_memory_.back());
}

std::vector<int> SimulatorTest::Read(const int* address, size_t count) const {
  std::vector<int> values(count);
  Ok(cudaMemcpyAsync(values.data(), address, count * sizeof(int), cudaMemcpyDefault, stream));
  Ok(cudaStreamSynchronize(stream));
  return values;
}

cudaError_t SimulatorTest::LaunchOn(cudaStream_t on, cudaKernel_t kernel, dim3 grid, dim3 block,
                                    Arguments arguments) {
  void* parameter = &arguments;
  return cudaLaunchKernel(kernel, grid, block, &parameter, 0, on);
}

std::string SimulatorTest::Outcome(cudaKernel_t kernel, dim3 blocks, dim3 threads,
                                   Arguments arguments) const {
  cudaError_t error = Launch(kernel, blocks, threads, arguments);
  if (error == cudaSuccess) error = cudaStreamSynchronize(stream);
  TakeFault();
  if (error == cudaSuccess) return "";
  return absl::StrCat(cudaGetErrorName(error), ": ", cudaGetErrorString(error));
}

}  // namespace opzero::cuda_sim
