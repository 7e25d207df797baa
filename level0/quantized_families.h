// The kernel family of l0op::QuantizedMatMul. See level0/families.h.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "level0/family_arguments.h"

namespace opzero {

// Inputs: x [rows, depth], the weight [depth, columns] and the scale, then the offset and the bias
// if it has them. Output: [rows, columns]. No length is 0. The scale and the offset have a row for
// each group.
struct QuantizedMatMulCall {
  static constexpr const char* kName = "quantized_matmul";

  // An int4 weight arrives as the uint8 bytes that it spans, and lies in them like this. A byte's
  // low nibble comes first.
  struct Nibbles {
    int64_t first;
    int64_t row_stride;
    int64_t column_stride;
  };

  int64_t group_size;  // From 1 to the depth. The last group may be shorter.
  bool has_offset;
  bool has_bias;
  Nibbles nibbles;
};

// A matrix's place among the call's addresses, and its strides, which are 0 where it broadcasts.
struct QuantizedOperand {
  bool present() const { return slot >= 0; }

  int slot = -1;
  op::DataType dtype = op::DataType::kFloat32;
  int64_t row = 0;
  int64_t column = 0;
};

// The lengths and operands of a call. The weight's strides count codes of `bits` bits, and it
// begins `first_code` of them past its address.
struct QuantizedProblem {
  static QuantizedProblem Of(const op::KernelCall& call);

  // Whether the weights of a column lie closer together than those of a row.
  bool runs_along_depth() const {
    return columns == 1 || (depth > 1 && std::abs(weight.row) <= std::abs(weight.column));
  }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t group_size;
  int bits;
  int64_t first_code;
  QuantizedOperand x, weight, scale, offset, bias, out;
};

inline QuantizedProblem QuantizedProblem::Of(const op::KernelCall& call) {
  const auto arguments = ArgumentsOf<QuantizedMatMulCall>(call);
  int slot = 0;
  const auto next = [&]() -> QuantizedOperand {
    const bool is_input = slot < std::ssize(call.inputs);
    const op::KernelTensor& tensor = is_input ? call.inputs[slot] : call.outputs[0];
    const auto stride = [&](int from_end) {
      const int axis = tensor.shape.size() - from_end;
      return axis < 0 || tensor.shape[axis] == 1 ? 0 : tensor.strides[axis];
    };
    return {slot++, tensor.dtype, stride(2), stride(1)};
  };
  QuantizedProblem result = {.rows = call.outputs[0].shape[0],
                             .columns = call.outputs[0].shape[1],
                             .depth = call.inputs[0].shape[1],
                             .group_size = arguments.group_size,
                             .bits = 8,
                             .first_code = 0,
                             .x = next(),
                             .weight = next(),
                             .scale = next()};
  if (arguments.has_offset) result.offset = next();
  if (arguments.has_bias) result.bias = next();
  result.out = next();
  if (result.weight.dtype == op::DataType::kUInt8) {
    result.bits = 4;
    result.first_code = arguments.nibbles.first;
    result.weight.row = arguments.nibbles.row_stride;
    result.weight.column = arguments.nibbles.column_stride;
  }
  return result;
}

}  // namespace opzero
