// From a convolution's graph to an execution plan. Given a description of one, it needs no device.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/libraries/convolution_graph.h"

namespace opzero::cuda::libraries {

// The device to plan for: that of the handle, or else the one described.
struct CudnnTarget {
  cudnnHandle_t handle = nullptr;
  std::optional<CudnnDescriptor> description;
};

struct ConvolutionPlan {
  CudnnDescriptor plan;
  uint64_t workspace_size;
};

// The engines that a heuristic suggests for a graph, with their settings, best first.
std::vector<CudnnDescriptor> Configurations(const CudnnDescriptor& graph,
                                            cudnnBackendHeurMode_t mode, const CudnnTarget& target);

// Enough for an engine that changes the layout of every operand, but not for a large FFT.
uint64_t WorkspaceLimit(const op::KernelCall& form);

// The first engine, in the order of cuDNN's heuristics, that is deterministic and as precise as the
// call demands. With none it fails with ACL_ERROR_RT_FEATURE_NOT_SUPPORT and the reason.
ConvolutionPlan PlanConvolution(const op::KernelCall& form, Alignment alignment,
                                uint64_t workspace_limit, const CudnnTarget& target);

}  // namespace opzero::cuda::libraries
