// A configuration that has been checked, and the operands that it implies.
#pragma once

#include "api/opzero/fused_ops/labels.h"
#include "level0/convolution.h"
#include "opdev/layout.h"

namespace opzero::fused {

struct Problem {
  // It looks only at the configuration, so it refuses the same on every flavor.
  explicit Problem(const opzFusedOpConfig& config);

  // Of the tensor that a pointer label names.
  op::DataType TypeOf(Label label) const;
  Layout LayoutOf(Label label) const;

  opzFusedOp op;
  const Operation& operation;
  LabelSet operands;  // What a run needs, but for the workspace.
  bool rectifies;
  bool channels_last = false;
  op::DataType data_type = op::DataType::kUndefined;
  op::DataType eq_type = op::DataType::kUndefined;
  op::Shape x_shape;
  op::Shape w_shape;
  op::Shape y_shape;  // With no convolution, that of x.
  op::ConvolutionSettings convolution;
};

}  // namespace opzero::fused
