// The arithmetic of cuDNN's graphs.
#pragma once

#include <cstdint>
#include <map>

#include "tests/cuda_sim/libraries/cudnn_engines.h"

namespace opzero::cuda_sim::cudnn {

// By id, for every tensor that is not virtual.
using Addresses = std::map<int64_t, const void*>;

// For a graph that NeedSupport accepts.
void Compute(const OperationGraph& graph, const Engine& engine, const Addresses& addresses,
             int device);

}  // namespace opzero::cuda_sim::cudnn
