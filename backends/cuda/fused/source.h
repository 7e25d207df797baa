#pragma once

#include "backends/cuda/fused/layout.h"
#include "backends/cuda/fused/packing.h"
#include "backends/cuda/jit/compiler.h"
#include "opdev/graph/program.h"

namespace opzero::cuda {

// The kernel for a program in one layout. `packing` is what ChoosePacking gives for the two.
KernelSource PrintSource(const Program& program, const Layout& layout, const Packing& packing);

}  // namespace opzero::cuda
