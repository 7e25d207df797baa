// The epilogues that cuBLASLt, cuDNN or our own kernels may take.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opdev/backend/library.h"

namespace opzero::cuda::libraries {

#include "backends/cuda/libraries/actions.inc"

// Nothing if the epilogue does anything else, for the reason below.
std::optional<std::vector<Action>> MatchActions(const LibraryCall& call);

inline constexpr const char* kOnlyActions =
    "a CUDA epilogue only adds tensors, multiplies by them and rectifies, up to 8 times";

// For a call that matches.
inline std::vector<Action> ActionsOf(const LibraryCall& call) { return MatchActions(call).value(); }

}  // namespace opzero::cuda::libraries
