// Compiles kernel text with the host's GCC or Clang, into an object file for Module.
#pragma once

#include <string>

#include "tests/cuda_sim/compile_cache.h"
#include "tests/cuda_sim/source.h"

namespace opzero::cuda_sim {

// Throws CompileError.
std::string CompileForHost(Source source, int architecture, const CompileCache& cache);

// Changes whenever the simulator would compile the same source differently.
Digest HostRecipe();

}  // namespace opzero::cuda_sim
