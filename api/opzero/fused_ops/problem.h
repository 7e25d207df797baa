// A configuration that has been checked, and the operands that it implies.
#pragma once

#include "api/opzero/fused_ops/labels.h"
#include "level0/convolution.h"

namespace opzero::fused {

inline op::Shape ChannelsLast(const op::Shape& shape) {
  return {shape[0], shape[2], shape[3], shape[1]};
}

struct Problem {
  // It looks only at the configuration, so it refuses the same on every flavor.
  explicit Problem(const opzFusedOpConfig& config);

  // Of the dense tensor that a pointer label names, with its axes in the order of the format.
  op::DataType TypeOf(Label label) const;
  op::Shape ShapeOf(Label label) const;

  opzFusedOp op;
  const Operation& operation;
  LabelSet operands;  // What a run needs, but for the workspace.
  bool rectifies;
  bool channels_last = false;
  op::DataType data_type = op::DataType::kUndefined;
  op::DataType eq_type = op::DataType::kUndefined;
  // With the channels second.
  op::Shape x_shape;
  op::Shape w_shape;
  op::Shape y_shape;  // With no convolution, that of x.
  op::ConvolutionSettings convolution;
};

}  // namespace opzero::fused
