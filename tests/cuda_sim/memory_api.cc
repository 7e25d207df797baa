// The CUDA runtime's calls that allocate memory and describe it.
#include <cuda_runtime_api.h>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/scheduler.h"
#include "tests/cuda_sim/signals.h"

namespace opzero::cuda_sim {
namespace {

// All that CUDA promises.
constexpr size_t kAlignment = 256;

cudaError_t Allocate(void** address, size_t bytes, Region::Kind kind, size_t alignment, Edge edge) {
  return Api([&] {
    void*& result = Out(address);
    Global<Scheduler>().RequireNoStrictCapture("allocating");
    CatchSignals();
    result = Global<AddressSpace>().Allocate(kind, bytes, alignment, edge);
  });
}

cudaError_t AllocateAligned(void** address, size_t bytes, Region::Kind kind) {
  if (bytes == 0) return Api([&] { Out(address) = nullptr; });
  return Allocate(address, bytes, kind, kAlignment, Edge::kEnd);
}

// A release first waits for the devices that could be using the memory.
void WaitForUsers(const void* address) {
  Global<Scheduler>().RequireNoStrictCapture("freeing");
  const Region* region = Global<AddressSpace>().Find(AddressOf(address));
  if (region == nullptr) return;
  const Region released = *region;
  for (int device = 0; device < kDeviceCount; ++device) {
    if (!released.on_device() || device == released.device) {
      Global<Scheduler>().FinishDevice(device);
    }
  }
}

cudaError_t Free(const void* address, Region::Kind kind) {
  return Api([&] {
    if (address == nullptr) return;
    WaitForUsers(address);
    Global<AddressSpace>().Free(address, kind);
  });
}

}  // namespace

void* AllocateFlush(size_t bytes, Edge edge) {
  void* address = nullptr;
  Allocate(&address, bytes, Region::Kind::kDevice, 1, edge);
  return address;
}

void FreeFlush(void* address) { cudaFree(address); }

extern "C" {

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return AllocateAligned(devPtr, size, Region::Kind::kDevice);
}

cudaError_t cudaFree(void* devPtr) { return Free(devPtr, Region::Kind::kDevice); }

// With unified addressing, all pinned memory is portable and mapped, whatever the flags say.
cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return AllocateAligned(pHost, size, Region::Kind::kPinned);
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return cudaHostAlloc(ptr, size, cudaHostAllocDefault);
}

cudaError_t cudaFreeHost(void* ptr) { return Free(ptr, Region::Kind::kPinned); }

cudaError_t cudaHostRegister(void* ptr, size_t size, unsigned /*flags*/) {
  return Api([&] {
    auto& memory = Global<AddressSpace>();
    const Span span = {AddressOf(ptr), size};
    Global<Scheduler>().RequireNoStrictCapture("cudaHostRegister");
    Require(ptr != nullptr && size != 0, cudaErrorInvalidValue, "the range is empty");
    Require(!memory.Knows(span.begin) && !memory.Overlaps(span),
            cudaErrorHostMemoryAlreadyRegistered, "CUDA already knows part of the range");
    memory.Add({span, Region::Kind::kRegistered, ThisThread().device});
  });
}

cudaError_t cudaHostUnregister(void* ptr) {
  return Api([&] {
    Require(Global<AddressSpace>().Knows(AddressOf(ptr)), cudaErrorHostMemoryNotRegistered,
            "the memory is not registered");
    WaitForUsers(ptr);
    Global<AddressSpace>().Remove(ptr, Region::Kind::kRegistered);
  });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned flags) {
  return Api([&] {
    const Region* region = Global<AddressSpace>().Find(AddressOf(pHost));
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    Require(region != nullptr && !region->on_device(), cudaErrorInvalidValue,
            "the memory is not pinned");
    Out(pDevice) = pHost;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Api([&] {
    if (total != nullptr) *total = kDeviceBytes;
    if (free != nullptr) {
      *free = kDeviceBytes - Global<AddressSpace>().used_bytes(ThisThread().device);
    }
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return Api([&] {
    cudaPointerAttributes& result = Out(attributes) = {};
    const Region* region = Global<AddressSpace>().Find(AddressOf(ptr));
    void* address = PointerTo(AddressOf(ptr));
    if (region == nullptr) {
      result.type = cudaMemoryTypeUnregistered;
      result.device = cudaInvalidDeviceId;
      result.hostPointer = address;
      return;
    }
    result.type = region->on_device() ? cudaMemoryTypeDevice : cudaMemoryTypeHost;
    result.device = region->device;
    result.devicePointer = address;
    result.hostPointer = region->on_device() ? nullptr : address;
  });
}

}  // extern "C"

}  // namespace opzero::cuda_sim
