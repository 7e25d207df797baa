// The graphs of matmuls, reductions and pointwise steps that cudnn-frontend makes of an attention.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/cuda_sim/libraries/cudnn_compute.h"

namespace opzero::cuda_sim::cudnn {

// Its axes are batch, head, row and column.
struct FlowTensor {
  bool is_16_bit() const { return type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16; }
  // That of its values. Integers and booleans are held as float32.
  Format format() const;

  int64_t id;
  int64_t type;
  int64_t alignment;
  bool is_virtual;
  bool by_value;  // Its address is the host's, and is read during the call.
  Sizes lengths;
  Sizes strides;
  // Where each batch starts, and then where the last one ends, in place of the first stride.
  std::shared_ptr<const FlowTensor> offsets;
};

struct FlowStep {
  cudnnBackendDescriptorType_t type;
  int64_t mode = 0;  // Of a pointwise step or a reduction.
  int64_t axis = 0;  // Whose index it generates.
  std::vector<FlowTensor> inputs;
  FlowTensor output;
  std::optional<FlowTensor> row_counts;  // Of a matmul, for each batch.
};

struct AttentionFlow {
  // What decides whether a kernel that was compiled for another graph serves this one.
  std::string KernelKey() const;
  size_t WorkspaceBytes() const;

  // Each comes after those whose results it reads.
  std::vector<FlowStep> steps;
  // Those that have an address, each once.
  std::vector<FlowTensor> tensors;
  Format format;
  bool is_backward;
  bool is_dynamic;
  int64_t batches, heads, queries, keys;
  // Why a GPU might fault or answer wrongly, although cuDNN accepts the graph.
  std::string suspicion;
};

bool IsAttention(const Descriptor& graph);
// Whether a tensor or a pointwise operation is of a kind that no convolution's graph has.
bool IsOnlyForAttention(const Descriptor& descriptor);

// Refuses, with a status from 3000 to 3999, a graph that no engine takes.
AttentionFlow FlowOf(const Descriptor& graph);

// Runs the graph later, with the by-value tensors as they are now.
std::function<void(int device)> AttentionWork(const AttentionFlow& flow, const Engine& engine,
                                              const Addresses& addresses);

}  // namespace opzero::cuda_sim::cudnn
