// Names NVIDIA's libraries as they were loaded, and succeeds if there is a device. The tests cannot
// tell, since without one they skip.
#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn_graph.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstddef>
#include <iostream>

#include "acl/acl.h"

namespace {

template <typename Function>
void PrintLibrary(const char* name, size_t version, Function* member) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(member), &library);
  std::cout << name << ' ' << version << ": " << library.dli_fname << '\n';
}

void PrintLibraries() {
  constexpr int kPerMajor = 1000;
  constexpr int kPerMinor = 10;
  int runtime = 0;
  int driver = 0;
  int major = 0;
  int minor = 0;
  cudaRuntimeGetVersion(&runtime);
  cudaDriverGetVersion(&driver);
  nvrtcVersion(&major, &minor);
  PrintLibrary("CUDA runtime", runtime, &cudaRuntimeGetVersion);
  PrintLibrary("NVRTC", major * kPerMajor + minor * kPerMinor, &nvrtcVersion);
  PrintLibrary("cuBLASLt", cublasLtGetVersion(), &cublasLtGetVersion);
  PrintLibrary("cuDNN", cudnnGetVersion(), &cudnnGetVersion);
  std::cout << "driver for CUDA " << driver << '\n';
}

}  // namespace

int main() {
  PrintLibraries();
  size_t free = 0;
  size_t total = 0;
  // The second makes a context, which is when a sanitizer finds that it cannot use the device.
  if (aclrtSetDevice(0) != ACL_SUCCESS ||
      aclrtGetMemInfo(ACL_HBM_MEM, &free, &total) != ACL_SUCCESS) {
    std::cout << "no device: " << aclGetRecentErrMsg() << '\n';
    return 1;
  }
  std::cout << "device: " << aclrtGetSocName() << ", " << (free >> 20) << " of " << (total >> 20)
            << " MiB free\n";
  return 0;
}
