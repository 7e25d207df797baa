// The kernel family of l0op::QuantizedMatMul. See level0/families.h.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "opdev/kernel.h"

namespace opzero {

// A matrix's place among the call's addresses, and its strides, which are 0 where it broadcasts.
struct QuantizedOperand {
  bool present() const { return slot >= 0; }

  int slot = -1;
  op::DataType dtype = op::DataType::kFloat32;
  int64_t row = 0;
  int64_t column = 0;
};

// x is [rows, depth], the weight [depth, columns] and out [rows, columns]; no length is 0. The
// scale and the offset have a row for each group. The weight's strides count codes of `bits` bits,
// and it begins `first_code` of them past its address. A byte's low nibble comes first.
struct QuantizedMatMulCall {
  static constexpr const char* kName = "quantized_matmul";
  static QuantizedMatMulCall Of(const op::KernelCall& call);

  // Whether the weights of a column lie closer together than those of a row.
  bool runs_along_depth() const {
    return columns == 1 || (depth > 1 && std::abs(weight.row) <= std::abs(weight.column));
  }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t group_size;  // From 1 to `depth`. The last group may be shorter.
  int bits;
  int64_t first_code;
  QuantizedOperand x, weight, scale, offset, bias, out;
};

inline QuantizedMatMulCall QuantizedMatMulCall::Of(const op::KernelCall& call) {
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
  QuantizedMatMulCall result = {.rows = call.outputs[0].shape[0],
                                .columns = call.outputs[0].shape[1],
                                .depth = call.inputs[0].shape[1],
                                .group_size = call.attributes[0],
                                .bits = 8,
                                .first_code = 0,
                                .x = next(),
                                .weight = next(),
                                .scale = next()};
  if (call.attributes[1] != 0) result.offset = next();
  if (call.attributes[2] != 0) result.bias = next();
  result.out = next();
  // An int4 weight arrives as the bytes that it spans, with its layout among the attributes.
  if (result.weight.dtype == op::DataType::kUInt8) {
    result.bits = 4;
    result.first_code = call.attributes[3];
    result.weight.row = call.attributes[4];
    result.weight.column = call.attributes[5];
  }
  return result;
}

}  // namespace opzero
