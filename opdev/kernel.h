// Your own kernel for an op: code that runs in place of the op's fused form on one flavor.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opdev/data_type.h"
#include "opdev/shape.h"

namespace op {

struct KernelTensor {
  DataType dtype;
  Shape shape;
  Strides strides;
};

// What is known in phase 1. Outputs overlap neither each other nor an input, and the first is not
// empty.
struct KernelCall {
  std::vector<KernelTensor> inputs;
  std::vector<KernelTensor> outputs;
  // The op's other arguments in order: an integer or flag as itself, an array or text as its length
  // and entries, a scalar as the bits of a double.
  std::vector<int64_t> attributes;
};

// What is known in phase 2.
struct KernelLaunch {
  std::span<void* const> addresses;  // The first element of each input, then of each output.
  void* workspace;                   // Aligned to 256 bytes, and dirty.
  void* stream;                      // A cudaStream_t on the CUDA flavors.
  // Device memory. A kernel that meets bad data stores a value other than 0 here, and the next
  // synchronisation fails.
  uint32_t* fault;
};

struct Kernel {
  // An empty string to take the call, or why not; the op then runs as it would have. It is asked
  // about dense tensors, before the planner has placed them.
  std::function<std::string(const KernelCall&)> supports = [](const KernelCall&) { return ""; };
  std::function<uint64_t(const KernelCall&)> workspace = [](const KernelCall&) { return 0; };
  // Queues the work. It may fail with op::Fail.
  std::function<void(const KernelCall&, const KernelLaunch&)> run;
  // Unless this is set, the planner copies as needed to make every tensor dense.
  bool takes_strides = false;
};

// Makes `kernel` the first choice for the op named `op` on `flavor` ("host" or "cuda"; the latter
// serves cuda_sim too). Returns true, to initialise a constant at namespace scope.
bool RegisterKernel(std::string_view op, std::string_view flavor, Kernel kernel);

}  // namespace op
