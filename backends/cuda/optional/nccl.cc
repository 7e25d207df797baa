#include "backends/cuda/optional/nccl.h"

#include "backends/cuda/optional/find_function.h"
#include "opdev/error.h"

namespace opzero::cuda {

const nccl::Functions& Nccl() {
#define OPZ_FIND_NCCL(name, ...) \
  reinterpret_cast<decltype(nccl::Functions::name)>(FindFunction(nccl::kSoname, "nccl" #name)),
  static const nccl::Functions kFunctions = {OPZ_NCCL_FUNCTIONS(OPZ_FIND_NCCL)};
#undef OPZ_FIND_NCCL
  return kFunctions;
}

void CheckNccl(nccl::Result result, const char* call) {
  if (result == nccl::Result::kSuccess || result == nccl::Result::kInProgress) return;
  op::FailWith(ACL_ERROR_RT_FAILURE, call, ": ", Nccl().GetErrorString(result), ": ",
               Nccl().GetLastError(nullptr));
}

}  // namespace opzero::cuda
