// The kernel family of l0op::Attention. See level0/families.h.
#pragma once

#include <cstdint>

#include "level0/attention.h"
#include "level0/family_arguments.h"

namespace opzero {

// Inputs: query, key and value, then the bias and the mask if it has them. Outputs: the result, and
// perhaps the logarithms of the softmax's denominators. No length is 0. A key that is hidden from
// every row of its head must not reach the result, even if it holds NaN.
struct AttentionCall {
  static constexpr const char* kName = "attention";

  l0op::AttentionLayout layout;
  int64_t heads;
  int64_t kv_heads;
  double scale;
  bool has_bias;
  bool has_mask;
};

// A tensor's place among the call's addresses, and its strides whatever the layout. For the bias
// and the mask, an element is a key.
struct AttentionOperand {
  bool present() const { return slot >= 0; }

  int slot = -1;
  op::DataType dtype = op::DataType::kFloat32;
  int64_t batch = 0;
  int64_t head = 0;
  int64_t token = 0;
  int64_t element = 0;
};

// The lengths and operands of a call, whatever its layout.
struct AttentionProblem {
  static AttentionProblem Of(const op::KernelCall& call);

  // The queries that share a head of keys are its rows: `group` heads of one token, then the next.
  int64_t rows() const { return queries * group; }

  int64_t batches;
  int64_t kv_heads;
  int64_t group;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  float scale;
  AttentionOperand query, key, value, bias, mask, out, lse;
};

inline AttentionProblem AttentionProblem::Of(const op::KernelCall& call) {
  using enum l0op::AttentionLayout;
  const auto arguments = ArgumentsOf<AttentionCall>(call);
  const l0op::AttentionLayout layout = arguments.layout;
  const int token_axis = layout == kBNSD ? 2 : 1;
  const int64_t packed_heads = layout == kBSH ? arguments.kv_heads : 1;
  AttentionProblem result = {.batches = call.inputs[0].shape[0],
                             .kv_heads = arguments.kv_heads,
                             .group = arguments.heads / arguments.kv_heads,
                             .queries = call.inputs[0].shape[token_axis],
                             .keys = call.inputs[1].shape[token_axis],
                             .key_size = call.inputs[1].shape.back() / packed_heads,
                             .value_size = call.inputs[2].shape.back() / packed_heads,
                             .scale = static_cast<float>(arguments.scale)};

  int slot = 0;
  const auto next = [&](l0op::AttentionLayout axes, int64_t head_size = 0) -> AttentionOperand {
    const int64_t output = slot - std::ssize(call.inputs);
    const op::KernelTensor& tensor = output < 0 ? call.inputs[slot] : call.outputs[output];
    const auto stride = [&](int from_end) {
      const int axis = tensor.shape.size() - from_end;
      return axis < 0 || tensor.shape[axis] == 1 ? 0 : tensor.strides[axis];
    };
    if (axes == kBNSD) return {slot++, tensor.dtype, stride(4), stride(3), stride(2), stride(1)};
    if (axes == kBSND) return {slot++, tensor.dtype, stride(4), stride(2), stride(3), stride(1)};
    return {slot++, tensor.dtype, stride(3), head_size * stride(1), stride(2), stride(1)};
  };
  result.query = next(layout, result.key_size);
  result.key = next(layout, result.key_size);
  result.value = next(layout, result.value_size);
  if (arguments.has_bias) result.bias = next(kBNSD);
  if (arguments.has_mask) result.mask = next(kBNSD);
  result.out = next(layout, result.value_size);
  if (call.outputs.size() > 1) result.lse = next(kBNSD);
  return result;
}

}  // namespace opzero
