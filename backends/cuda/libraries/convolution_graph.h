// A convolution call as a cuDNN graph. Nothing here needs a device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cuda/libraries/cudnn.h"
#include "backends/cuda/libraries/operands.h"

namespace opzero::cuda::libraries {

// The forms in which to offer `call` to cuDNN, best first: both factors have one dtype, and all
// operands are dense, with channels first or all with channels last. There is none if that would
// take a copy of 16-bit weights that meet float32, or if its windows are beyond cuDNN.
std::vector<LibraryCall> CudnnForms(const LibraryCall& call);

// Whether `call` is such a form.
bool IsCudnnForm(const LibraryCall& call);

// The number by which a graph knows the operand at a slot.
inline int64_t TensorId(size_t slot) { return static_cast<int64_t>(slot) + 1; }

// cuDNN's own ReLU may turn NaN into 0. The guarded form, x == x ? relu(x) : x, cannot, but only
// the engines that are compiled at run time take it.
enum class ReluForm : uint8_t { kBare, kGuarded };

// The convolution and its epilogue, finalised. `handle` may be null.
CudnnDescriptor ConvolutionGraph(const LibraryCall& form, Alignment alignment, ReluForm relu,
                                 cudnnHandle_t handle);

}  // namespace opzero::cuda::libraries
