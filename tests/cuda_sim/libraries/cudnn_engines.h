// The stand-in's engines, and the graphs that they take.
#pragma once

#include <vector>

#include "tests/cuda_sim/libraries/cudnn_operations.h"

namespace opzero::cuda_sim::cudnn {

struct Engine {
  // What it rounds a convolution's float32 inputs to.
  Format input_format = Format::kFloat32;
  bool deterministic = true;
  bool plan_fails = false;
  bool uses_workspace = true;
  // Any other turns NaN into 0 in a ReLU, whatever it is asked.
  bool keeps_nan = false;
  // By Winograd's method, in which one NaN spoils its neighbours: here, the whole result.
  bool transforms = false;
  // At run time. Its code is loaded through the driver, and goes when its plan is destroyed.
  bool is_compiled = false;

  std::vector<cudnnBackendNumericalNote_t> Notes() const;
  std::vector<cudnnBackendBehaviorNote_t> Behavior() const;
  size_t WorkspaceBytes(const OperationGraph& graph) const;
};

const Engine& EngineAt(int64_t global_index);

// Refuses, with a status from 3000 to 3999, a graph that no engine takes.
void NeedSupport(const OperationGraph& graph);

// Global indices, fastest first. If there are none, the thread's last error says why.
std::vector<int64_t> SuggestEngines(const OperationGraph& graph, int64_t heuristic_mode);
std::vector<int64_t> SuggestAttentionEngines();

}  // namespace opzero::cuda_sim::cudnn
