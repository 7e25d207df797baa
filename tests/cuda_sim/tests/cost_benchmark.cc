// Prints what the simulator costs, each figure beside the one that it should be compared with.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <limits>
#include <utility>

#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

// The least CPU time of several runs, in nanoseconds.
template <typename Body>
double Time(Body body) {
  std::clock_t best = std::numeric_limits<std::clock_t>::max();
  for (int run = 0; run < 7; ++run) {
    const std::clock_t start = std::clock();
    body();
    best = std::min(best, std::clock() - start);
  }
  return 1e9 * static_cast<double>(best) / CLOCKS_PER_SEC;
}

int* Allocate(size_t count) {
  void* memory = nullptr;
  Ok(cudaMalloc(&memory, count * sizeof(int)));
  return static_cast<int*>(memory);
}

void Run(cudaKernel_t kernel, unsigned blocks, unsigned threads, Arguments arguments) {
  void* parameter = &arguments;
  Ok(cudaLaunchKernel(kernel, blocks, threads, &parameter, 0, nullptr));
  Ok(cudaStreamSynchronize(nullptr));
}

void MeasureThreads() {
  constexpr unsigned kCount = 1 << 21;
  std::vector<int> host(kCount);
  const double loop = Time([&] {
    volatile int* values = host.data();
    for (unsigned i = 0; i < kCount; ++i) values[i] = values[i] + 1;
  });
  std::printf("%-44s %6.1f ns an element\n", "scalar host loop", loop / kCount);

  int* memory = Allocate(kCount);
  for (const auto& [name, body] :
       {std::pair("no barrier", "p.out[i] += 1;"),
        {"one barrier", "BlockBarrier(); p.out[i] += 1;"},
        {"five shuffles",
         "int x = p.out[i]; for (int b = 1; b < 32; b *= 2) x ^= ShuffleXor(x, b);"
         "p.out[i] = x;"},
        {"through shared memory",
         "__shared__ int tile[256]; tile[threadIdx.x] = p.out[i];"
         "BlockBarrier(); p.out[i] = tile[255 - threadIdx.x];"}}) {
    cudaKernel_t kernel = Kernel(body);
    const double time = Time([&] { Run(kernel, kCount / 256, 256, {memory}); });
    std::printf("%-44s %6.1f ns a thread, %.0f times the loop\n", name, time / kCount, time / loop);
  }
}

void MeasureLaunches() {
  constexpr int kLaunches = 1000;
  cudaKernel_t kernel = Kernel("p.out[i] += 1;");
  int* memory = Allocate(1);
  for (const size_t live : {2, 10'000}) {
    while (LiveAllocationCount() < live) Allocate(1);
    const double time = Time([&] {
      for (int i = 0; i < kLaunches; ++i) Run(kernel, 1, 1, {memory});
    });
    std::printf("launch and wait with %5zu live allocations  %6.0f ns\n", live, time / kLaunches);
  }
}

}  // namespace
}  // namespace opzero::cuda_sim

int main() {
  opzero::cuda_sim::MeasureThreads();
  opzero::cuda_sim::MeasureLaunches();
}
