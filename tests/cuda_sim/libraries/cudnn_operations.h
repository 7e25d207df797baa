// What cuDNN's descriptors of tensors, operations and graphs mean. Each function here refuses a
// descriptor that makes no sense, so finalizing one is calling its function.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/cuda_sim/libraries/cudnn_descriptor.h"
#include "tests/cuda_sim/libraries/operand.h"

namespace opzero::cuda_sim::cudnn {

using Sizes = std::vector<int64_t>;

// Its axes are batch, channel, then space, whatever its layout.
struct Tensor {
  int64_t id;
  Format format;
  int64_t alignment;
  bool is_virtual;
  bool is_boolean;  // Then it is virtual, and held as float32.
  Sizes lengths;
  Sizes strides;

  bool operator==(const Tensor&) const = default;
  // Batch, space, channel.
  std::vector<Operand::Axis> AxesWithChannelsLast() const;
};

// Whether elements lie side by side, in this order of axes.
bool IsPacked(const std::vector<Operand::Axis>& axes);

struct Window {
  int64_t compute_type;
  bool flipped;
  Sizes strides, dilations, before, after;
};

// One of x, w and y becomes alpha times its sum of the other two's products, plus beta times
// itself.
struct Convolution {
  enum class Result : uint8_t { kX, kW, kY };

  Result result;
  Window window;
  float alpha, beta;
  Tensor x, w, y;

  int64_t groups() const { return x.lengths[1] / w.lengths[1]; }
  const Tensor& output() const { return result == Result::kX ? x : result == Result::kW ? w : y; }
};

// y = mode(x_scale x, b_scale b, t)
struct Pointwise {
  int64_t mode;
  int64_t compute_type;
  bool propagates_nan;
  float lower_clip, upper_clip, lower_slope;
  float x_scale, b_scale;
  // x, and then b and t if the mode takes them.
  std::vector<Tensor> inputs;
  Tensor y;
};

struct OperationGraph {
  std::vector<Convolution> convolutions;
  // Each comes after those whose results it reads.
  std::vector<Pointwise> steps;
  // Each once.
  std::vector<Tensor> tensors;

  bool fused() const { return convolutions.size() + steps.size() > 1; }
};

Tensor TensorOf(const Descriptor& descriptor);
Window WindowOf(const Descriptor& descriptor);
Convolution ConvolutionOf(const Descriptor& descriptor);
Pointwise PointwiseOf(const Descriptor& descriptor);
OperationGraph GraphOf(const Descriptor& descriptor);

}  // namespace opzero::cuda_sim::cudnn
