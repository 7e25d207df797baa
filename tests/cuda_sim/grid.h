// Runs a kernel: one block at a time, one thread at a time. Threads follow one another on one stack
// until one has to wait at a barrier or for its warp; only then does it become a fiber of its own.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/device/calls.h"

namespace opzero::cuda_sim {

struct Grid {
  std::string_view kernel_name;
  void (*run_thread)(const void* parameter);
  const void* parameter;
  Index3 blocks;
  Index3 threads;
  bool reverse;
  void (*begin_block)();
};

// Under the machine's lock. Throws the kernel's fault.
void RunGrid(const Grid& grid);

// Where the running thread is. Kernel text reads the first four as CUDA's built-in variables.
struct Position {
  Index3 thread_index, block_index, block_size, grid_size;
  unsigned thread;

  // A clock that advances at each block's start and at each barrier. A shuffle orders no memory.
  uint64_t now;
};

extern Position position;

// The stacks of all threads.
Span ThreadStacks();
bool InKernel();

[[noreturn]] void AbandonKernel(cudaError_t code, std::string&& cause);

// Ends the running kernel with an error. The stack is not unwound, so a part must own nothing.
template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fault(cudaError_t code, Parts... parts) {
  AbandonKernel(code, absl::StrCat(parts...));
}

}  // namespace opzero::cuda_sim
