#pragma once

#include <memory>
#include <string>

#include "backends/cuda/fused/schedule.h"
#include "opdev/backend/backend.h"
#include "opdev/graph/program.h"

namespace opzero::cuda {

// As Backend::Refusal.
std::string FusedRefusal(const Program& program);

// Compiles nothing yet: each layout is compiled when a geometry first has it.
std::unique_ptr<FusedKernel> MakeFusedKernel(const Program& program, const Tuning& tuning = {});

}  // namespace opzero::cuda
