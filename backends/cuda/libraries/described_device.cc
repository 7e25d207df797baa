#include "backends/cuda/libraries/described_device.h"

#include <dlfcn.h>

#include <string>

#include "absl/strings/substitute.h"
#include "opdev/error.h"

namespace opzero::cuda::libraries {

CudnnTarget DescribedDevice(int architecture) {
  if (dlopen("backends/cuda/libraries/libcuda.so.1", RTLD_NOW) == nullptr) {
    op::FailWith(ACL_ERROR_RT_FAILURE, "the stand-in driver is not among the test's files");
  }
  const bool hopper = architecture == 90;
  // As cuDNN 9.19 serialises it.
  const std::string json = absl::Substitute(
      R"({"deviceVer": $0, "driverVer": 13000, "deviceName": "described",
          "multiProcessorCount": $1, "maxSharedMemoryPerBlockOptin": $2, "warpSize": 32,
          "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
          "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32,
          "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
          "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85000000000,
          "l2CacheSize": 41943040, "smClockRateKHz": 1410000, "memClockRateKHz": 1593000,
          "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0})",
      architecture * 10, hopper ? 132 : 108, hopper ? 232448 : 166912);
  return {.description = CudnnDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                             .SetArray(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                       std::ssize(json), json.data())
                             .Finalize()};
}

}  // namespace opzero::cuda::libraries
