// Stands in for loading cuSOLVER, cuFFT and NCCL, whose stand-ins are linked.
#include <cufft.h>
#include <cusolverDn.h>

#include <string_view>

#include "backends/cuda/optional/find_function.h"
#include "opdev/error.h"
#include "tests/cuda_sim/libraries/nccl.h"

namespace opzero::cuda {

void* FindFunction(const char* library, const char* name) {
  const std::string_view soname = library;
  const std::string_view wanted = name;
#define SIM_OFFER(function) \
  if (wanted == #function) return reinterpret_cast<void*>(function);
#define SIM_OFFER_WITH_SIZE(function) SIM_OFFER(function) SIM_OFFER(function##_bufferSize)
#define SIM_OFFER_ROUTINES(X, orgqr)        \
  SIM_OFFER(cusolverDn##X##getrs)           \
  SIM_OFFER_WITH_SIZE(cusolverDn##X##getrf) \
  SIM_OFFER_WITH_SIZE(cusolverDn##X##potrf) \
  SIM_OFFER_WITH_SIZE(cusolverDn##X##geqrf) \
  SIM_OFFER_WITH_SIZE(cusolverDn##X##orgqr)
  if (soname == "libcusolver.so.12") {
    SIM_OFFER(cusolverDnCreate)
    SIM_OFFER(cusolverDnSetStream)
    SIM_OFFER_ROUTINES(S, orgqr)
    SIM_OFFER_ROUTINES(D, orgqr)
    SIM_OFFER_ROUTINES(C, ungqr)
    SIM_OFFER_ROUTINES(Z, ungqr)
  } else if (soname == "libcufft.so.12") {
    SIM_OFFER(cufftCreate)
    SIM_OFFER(cufftDestroy)
    SIM_OFFER(cufftSetAutoAllocation)
    SIM_OFFER(cufftMakePlanMany64)
    SIM_OFFER(cufftSetStream)
    SIM_OFFER(cufftSetWorkArea)
    SIM_OFFER(cufftExecR2C)
    SIM_OFFER(cufftExecD2Z)
    SIM_OFFER(cufftExecC2C)
    SIM_OFFER(cufftExecZ2Z)
  } else if (soname == nccl::kSoname) {
#define SIM_OFFER_NCCL(function, ...) \
  if (wanted == "nccl" #function)     \
    return reinterpret_cast<void*>(cuda_sim::NcclFunctions().function);
    OPZ_NCCL_FUNCTIONS(SIM_OFFER_NCCL)
#undef SIM_OFFER_NCCL
  }
#undef SIM_OFFER_ROUTINES
#undef SIM_OFFER_WITH_SIZE
#undef SIM_OFFER
  op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, "the simulator has no ", name, " of ", library);
}

}  // namespace opzero::cuda
