// The kernel family of l0op::GroupedMatMul. See level0/families.h.
#pragma once

#include <cstdint>

#include "level0/family_arguments.h"

namespace opzero {

// Inputs: x [rows, depth] and the weight, then the int64 ends and experts if it has them. The
// weight is [experts, depth, columns] and the output [rows, columns]; or, along the depth, they are
// [depth, columns] and [groups, rows, columns]. No length is 0.
struct GroupedMatMulCall {
  static constexpr const char* kName = "grouped_matmul";

  bool along_depth;
  uint32_t fault;  // For bad groups. The output is then all zeros.
};

// A tensor's place among the call's addresses, and its strides as a stack of matrices.
struct GroupedOperand {
  bool present() const { return slot >= 0; }

  int slot = -1;
  op::DataType dtype = op::DataType::kInt64;
  int64_t matrix = 0;
  int64_t row = 0;
  int64_t column = 0;
};

// The lengths and operands of a call.
struct GroupedProblem {
  static GroupedProblem Of(const op::KernelCall& call);

  // Of the axis that the groups divide.
  int64_t length() const { return along_depth ? depth : rows; }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t groups;
  int64_t matrices;  // That the experts choose among.
  bool along_depth;
  uint32_t fault;
  GroupedOperand x, weight, ends, experts, out;
};

inline GroupedProblem GroupedProblem::Of(const op::KernelCall& call) {
  const auto arguments = ArgumentsOf<GroupedMatMulCall>(call);
  const auto operand = [](int slot, const op::KernelTensor& tensor) -> GroupedOperand {
    const auto stride = [&](int from_end) {
      const int axis = tensor.shape.size() - from_end;
      return axis < 0 ? 0 : tensor.strides[axis];
    };
    return {slot, tensor.dtype, stride(3), stride(2), stride(1)};
  };
  const auto inputs = static_cast<int>(call.inputs.size());
  const auto input = [&](int slot) {
    return slot < inputs ? operand(slot, call.inputs[slot]) : GroupedOperand();
  };
  const op::Shape& weight = call.inputs[1].shape;
  return {.rows = call.inputs[0].shape[0],
          .columns = weight.back(),
          .depth = call.inputs[0].shape[1],
          .groups = inputs > 2 ? call.inputs[2].shape[0] : weight[0],
          .matrices = weight[0],
          .along_depth = arguments.along_depth,
          .fault = arguments.fault,
          .x = input(0),
          .weight = input(1),
          .ends = input(2),
          .experts = input(3),
          .out = operand(inputs, call.outputs[0])};
}

}  // namespace opzero
