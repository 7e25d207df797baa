// What a test may ask of the CUDA simulator. See docs/simulator.md. Any thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace opzero::cuda_sim {

// Kernel launches accepted so far. One under capture counts here once, and its replays do not.
uint64_t LaunchCount();
// Kernels that have run to their end, replays included.
uint64_t KernelRunCount();
// Calls of nvrtcCompileProgram, whether or not the simulator's own cache answered them, and the
// attention kernels that cuDNN would compile.
uint64_t CompilationCount();
// Device, pinned and physical allocations and address reservations not yet released.
size_t LiveAllocationCount();
// Streams, events, graphs, modules, kernels, and the libraries' handles and descriptors, likewise.
size_t LiveHandleCount();

// Later launches run their blocks, and the threads of each, from last to first.
void SetReverseOrder(bool reverse);

enum class Edge : uint8_t { kStart, kEnd };

// Dirty memory on the current device, with `edge` flush against a guard page; null if there is no
// room. At kEnd the address is only as aligned as `bytes` is.
void* AllocateFlush(size_t bytes, Edge edge);
// Runs the device's queued work first, as cudaFree does.
void FreeFlush(void* address);

enum class Call : uint8_t {
  kAllocation,
  kCompilation,
  kLoad,      // Of a module, or of a kernel in one.
  kCreation,  // Of a stream, an event or a graph.
  kLaunch,    // Of a kernel, ours or a library's.
  kQueueing,  // Of anything on a stream.
  kLibrary,   // Any call of one of NVIDIA's libraries that releases nothing.
};

// The n-th such call from now fails, once; 1 is the next, and 0 cancels. Returns what was left of
// the earlier count, which is 0 if its failure has come.
uint64_t FailNth(Call call, uint64_t n);

// After a kernel's fault every CUDA call fails, as on a GPU. This returns the fault's message, or
// nothing if there is none, drops the work queued behind it and makes the devices usable again.
std::string TakeFault();

}  // namespace opzero::cuda_sim
