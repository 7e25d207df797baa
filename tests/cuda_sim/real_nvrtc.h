// Puts kernel text through NVIDIA's own NVRTC, if OPZERO_SIM_NVRTC names the library.
#pragma once

#include "tests/cuda_sim/compile_cache.h"
#include "tests/cuda_sim/source.h"

namespace opzero::cuda_sim {

bool ChecksWithRealNvrtc();

// Throws CompileError unless the source compiles for every simulated device with no register spill.
void CheckWithRealNvrtc(const Source& source, const CompileCache& cache);

}  // namespace opzero::cuda_sim
