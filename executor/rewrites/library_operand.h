// An operand of a library call: the elements of a value that is, or will be, in memory.
#pragma once

#include <optional>

#include "opdev/graph/graph.h"

namespace opzero {

struct LibraryOperand {
  // Looks through the views of `value`. For an epilogue it also looks through casts from 16-bit
  // floats and the reshape of a call's output, after which it may not be expressible.
  // `axes` takes the value's to those of `shape`.
  static LibraryOperand Of(const Graph& graph, Value value, const op::Shape& shape,
                           bool for_epilogue, AxisMap axes = AxisMap::Identity(op::kMaxRank));

  // Whether views of the base can give this layout.
  bool IsExpressible(const Graph& graph) const;
  // Adds the nodes that give it in the form that a library asked for, with the axes in the order
  // that they have in memory.
  Value Emit(Graph& graph, const op::KernelTensor& wanted) const;

  op::KernelTensor tensor() const { return {dtype, layout.shape, layout.strides}; }

  Value base;   // A load, or else a dense temporary.
  AxisMap map;  // From its axes to those of the shape that was given.
  op::DataType dtype;
  Layout layout;
};

bool IsLaidOutAlike(const op::KernelTensor& a, const op::KernelTensor& b);

// The axes from the slowest in memory to the fastest, those that repeat first.
op::Dims MemoryOrder(op::Strides strides);

}  // namespace opzero
