// Stands in for CUB's radix sort. It is a kernel of one thread, so that the simulator orders,
// captures and checks it like any other. As CUB may, it spoils the spare half and all its scratch
// memory, and ends in either half. As CUB does, it fails with the thread's unread error.
#include "backends/cuda/families/radix_sort.h"

#include <array>
#include <mutex>
#include <optional>

#include "absl/strings/substitute.h"
#include "backends/cuda/jit/device_kernel.h"
#include "tests/cuda_sim/machine.h"

namespace opzero::cuda {
namespace {

constexpr int kDigitBits = 8;

// The kernel text repeats this.
struct Job {
  RadixSortSize size;
  RadixSortBuffers buffers;
  void* scratch;
  size_t scratch_bytes;
};

constexpr std::string_view kText = R"(#include "opzero/prelude.cuh"

constexpr int kDigitBits = $0;

struct Job {
  struct { uint32_t count; int key_bits; bool wide; } size;
  struct { void* keys[2]; uint32_t* values[2]; int current; } buffers;
  uint32_t* scratch;
  uint64_t scratch_bytes;
};
static_assert(sizeof(Job) == $1);

template <typename Key>
void Sort(const Job& p) {
  const uint32_t count = p.size.count;
  uint32_t* next = p.scratch;
  int from = p.buffers.current;
  for (int shift = 0; shift < p.size.key_bits; shift += kDigitBits, from ^= 1) {
    const uint32_t digits = 1U << min(kDigitBits, p.size.key_bits - shift);
    Key* keys = static_cast<Key*>(p.buffers.keys[from]);
    Key* new_keys = static_cast<Key*>(p.buffers.keys[from ^ 1]);
    uint32_t* values = p.buffers.values[from];
    uint32_t* new_values = p.buffers.values[from ^ 1];
    for (uint32_t digit = 0; digit <= digits; ++digit) next[digit] = 0;
    for (uint32_t i = 0; i < count; ++i) ++next[(keys[i] >> shift & (digits - 1)) + 1];
    for (uint32_t digit = 0; digit < digits; ++digit) next[digit + 1] += next[digit];
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t to = next[keys[i] >> shift & (digits - 1)]++;
      new_keys[to] = keys[i];
      new_values[to] = values[i];
      keys[i] = ~Key{0};
      values[i] = ~0U;
    }
  }
  for (uint64_t i = 0; i < p.scratch_bytes / sizeof(uint32_t); ++i) p.scratch[i] = ~0U;
}

extern "C" __global__ void radix_sort_stand_in(const __grid_constant__ Job p) {
  p.size.wide ? Sort<uint64_t>(p) : Sort<uint32_t>(p);
}
)";

// The size query loads the kernel, so that sorting compiles nothing.
std::mutex kernels_mutex;
std::array<std::optional<DeviceKernel>, cuda_sim::kDeviceCount> kernels;

std::optional<DeviceKernel> KernelOn(int device) {
  const std::scoped_lock lock(kernels_mutex);
  return kernels[device];
}

bool IsValid(const RadixSortSize& size) {
  return size.key_bits > 0 && size.key_bits <= (size.wide ? 64 : 32);
}

// It grows with the count and the passes, as CUB's does.
size_t ScratchBytes(const RadixSortSize& size) {
  return ((1U << kDigitBits) + 1 + size.count / 64 + size.key_bits) * sizeof(uint32_t);
}

}  // namespace

cudaError_t RadixSortScratchBytes(const RadixSortSize& size, size_t& bytes) {
  if (const cudaError_t unread = cudaGetLastError(); unread != cudaSuccess) return unread;
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device); error != cudaSuccess) return error;
  if (!IsValid(size)) return cudaErrorInvalidValue;
  const DeviceKernel kernel = DeviceKernel::Load(
      {.entry = "radix_sort_stand_in", .text = absl::Substitute(kText, kDigitBits, sizeof(Job))});
  const std::scoped_lock lock(kernels_mutex);
  kernels[device] = kernel;
  bytes = ScratchBytes(size);
  return cudaSuccess;
}

cudaError_t RadixSortPairs(const RadixSortSize& size, RadixSortBuffers& buffers, void* scratch,
                           size_t scratch_bytes, cudaStream_t stream) {
  if (const cudaError_t unread = cudaGetLastError(); unread != cudaSuccess) return unread;
  int device = 0;
  if (const cudaError_t error = cudaGetDevice(&device); error != cudaSuccess) return error;
  const std::optional<DeviceKernel> kernel = KernelOn(device);
  if (!kernel) return cudaErrorInvalidDevice;
  if (!IsValid(size) || scratch == nullptr || scratch_bytes < ScratchBytes(size)) {
    return cudaErrorInvalidValue;
  }
  const Job job = {size, buffers, scratch, scratch_bytes};
  kernel->Launch({}, &job, stream);
  const int passes = (size.key_bits + kDigitBits - 1) / kDigitBits;
  buffers.current ^= passes % 2;
  return cudaSuccess;
}

}  // namespace opzero::cuda
