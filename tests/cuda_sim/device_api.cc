// The CUDA runtime's calls about devices.
#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <string_view>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim {
namespace {

// Few, so that a grid sized to fill the device is small and its loops go round more than once.
constexpr int kMultiprocessors = 4;
constexpr int kThreadsPerMultiprocessor = 2048;
constexpr int kRegisters = 65'536;
constexpr int kL2Bytes = 40 << 20;

int64_t Attribute(cudaDeviceAttr attribute, int device) {
  RequireDevice(device);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return kArchitectures[device] / 10;
    case cudaDevAttrComputeCapabilityMinor:
      return kArchitectures[device] % 10;
    case cudaDevAttrMultiProcessorCount:
      return kMultiprocessors;
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return kThreadsPerMultiprocessor;
    case cudaDevAttrMaxThreadsPerBlock:
      return kMaxThreads;
    case cudaDevAttrMaxBlockDimX:
    case cudaDevAttrMaxBlockDimY:
    case cudaDevAttrMaxBlockDimZ:
      return kMaxBlock[attribute - cudaDevAttrMaxBlockDimX];
    case cudaDevAttrMaxGridDimX:
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return kMaxGrid[attribute - cudaDevAttrMaxGridDimX];
    case cudaDevAttrMaxSharedMemoryPerBlock:
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return kMaxSharedBytes;
    case cudaDevAttrMaxRegistersPerBlock:
    case cudaDevAttrMaxRegistersPerMultiprocessor:
      return kRegisters;
    case cudaDevAttrL2CacheSize:
      return kL2Bytes;
    case cudaDevAttrWarpSize:
      return kWarpSize;
    case cudaDevAttrMaxPitch:
      return kMaxPitch;
    case cudaDevAttrCanMapHostMemory:
    case cudaDevAttrUnifiedAddressing:
    case cudaDevAttrConcurrentKernels:
    case cudaDevAttrStreamPrioritiesSupported:
    case cudaDevAttrHostRegisterSupported:
      return 1;
    case cudaDevAttrIntegrated:
    case cudaDevAttrManagedMemory:
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrPageableMemoryAccessUsesHostPageTables:
    case cudaDevAttrMemoryPoolsSupported:
    case cudaDevAttrCooperativeLaunch:
      return 0;
    default:
      throw Failure(cudaErrorNotSupported, "the simulator lacks device attribute ", attribute);
  }
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return ApiDespiteFault([&] { Out(count) = kDeviceCount; });
}

cudaError_t cudaSetDevice(int device) {
  return ApiDespiteFault([&] {
    RequireDevice(device);
    ThisThread().device = device;
    ThisThread().has_context = true;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return ApiDespiteFault([&] { Out(device) = ThisThread().device; });
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return ApiDespiteFault([&] { Out(driverVersion) = CUDART_VERSION; });
}

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  return ApiDespiteFault([&] { Out(runtimeVersion) = CUDART_VERSION; });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return ApiDespiteFault([&] { Out(value) = static_cast<int>(Attribute(attr, device)); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return ApiDespiteFault([&] {
    RequireDevice(device);
    cudaDeviceProp& result = Out(prop) = {};
    std::ranges::copy(std::string_view("opzero CUDA simulator"), result.name);
    result.major = kArchitectures[device] / 10;
    result.minor = kArchitectures[device] % 10;
    result.totalGlobalMem = kDeviceBytes;
    result.multiProcessorCount = kMultiprocessors;
    result.maxThreadsPerMultiProcessor = kThreadsPerMultiprocessor;
    result.maxThreadsPerBlock = kMaxThreads;
    std::ranges::copy(kMaxBlock, result.maxThreadsDim);
    std::ranges::copy(kMaxGrid, result.maxGridSize);
    result.sharedMemPerBlock = result.sharedMemPerBlockOptin = kMaxSharedBytes;
    result.regsPerBlock = result.regsPerMultiprocessor = kRegisters;
    result.l2CacheSize = kL2Bytes;
    result.warpSize = kWarpSize;
    result.memPitch = kMaxPitch;
    result.canMapHostMemory = result.unifiedAddressing = result.concurrentKernels = 1;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return Api([] {
    Global<Scheduler>().RequireNoCaptureOn(ThisThread().device, "cudaDeviceSynchronize");
    Global<Scheduler>().RequireNoStrictCapture("cudaDeviceSynchronize");
    Global<Scheduler>().FinishDevice(ThisThread().device);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return Api([&] {
    RequireDevice(device);
    RequireDevice(peerDevice);
    Out(canAccessPeer) = device != peerDevice ? 1 : 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned flags) {
  return Api([&] {
    RequireDevice(peerDevice);
    Require(peerDevice != ThisThread().device, cudaErrorInvalidDevice,
            "a device is not its own peer");
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    auto& peers = Global<Machine>().peers[ThisThread().device];
    Require(!peers[peerDevice], cudaErrorPeerAccessAlreadyEnabled, "peer access is already on");
    peers[peerDevice] = true;
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
  return Api([&] {
    RequireDevice(peerDevice);
    auto& peers = Global<Machine>().peers[ThisThread().device];
    Require(peers[peerDevice], cudaErrorPeerAccessNotEnabled, "peer access is not on");
    peers[peerDevice] = false;
  });
}

// No profiler is ever attached.
cudaError_t cudaProfilerStart() {
  return Api([] {});
}
cudaError_t cudaProfilerStop() {
  return Api([] {});
}

}  // extern "C"

}  // namespace opzero::cuda_sim
