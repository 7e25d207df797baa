// What cudnn-frontend's headers name for engines of their own, which we never ask for.
#include <cuda_runtime_api.h>

extern "C" {

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t /*kernel*/, cudaFuncAttribute /*attr*/,
                                            int /*value*/, int /*device*/) {
  return cudaErrorNotSupported;
}

}  // extern "C"
