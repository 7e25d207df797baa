// The seven operations as plain loops. Four-axis arrays are [N, C, H, W] whatever the format.
#pragma once

#include <map>

#include "opzero/fused_ops.h"
#include "tests/reference/array.h"

namespace fused_reference {

using Label = opzVariantParamLabel;
using Arrays = std::map<Label, ref::Array>;

struct Scalars {
  int64_t count = 1;
  double factor = 0.1;
  double epsilon = 1e-5;
};

ref::Dims ShapeOfY(const opzFusedOpConfig& config);

// Every output that the configuration has, with its error bounds, but for operation 0's sums.
Arrays Outputs(const opzFusedOpConfig& config, const Arrays& inputs, const Scalars& scalars);

// Those sums, of the y that was written.
Arrays Sums(const opzFusedOpConfig& config, const ref::Array& y);

}  // namespace fused_reference
