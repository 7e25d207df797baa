// Calls of the two families, for tests.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/libraries/operands.h"

namespace opzero::cuda::libraries {

op::KernelTensor Dense(op::DataType dtype, const op::Shape& shape);
op::KernelTensor ChannelsLast(op::DataType dtype, const op::Shape& shape);

struct Layer {
  op::Shape x;
  op::Shape w;
  op::Dims stride;
  op::Dims padding;
  op::Dims dilation;
};

// Dense, strided, pointwise, grouped, depthwise, dilated and uneven ones, in 2-D and 3-D.
std::vector<Layer> SmallLayers();

inline constexpr ConvolutionCall::Pass kPasses[] = {ConvolutionCall::Pass::kForward,
                                                    ConvolutionCall::Pass::kDataGradient,
                                                    ConvolutionCall::Pass::kWeightGradient};

LibraryCall ConvolutionOf(const Layer& layer, ConvolutionCall::Pass pass, op::DataType dtype,
                          bool channels_last, MathMode mode = MathMode::kExact);

// `operand` is ignored for a ReLU.
void AppendStep(LibraryCall& call, Action step, const op::KernelTensor& operand = {});

// A step for each letter: s scales and b shifts each index along `axis`, z adds a tensor like the
// output, and r is a ReLU.
LibraryCall WithEpilogue(LibraryCall call, std::string_view letters, int axis);

// The small layers in cuDNN's forms, with and without the epilogues that its engines tell apart.
std::vector<LibraryCall> ConvolutionSamples();

std::string Describe(const LibraryCall& call);

}  // namespace opzero::cuda::libraries
