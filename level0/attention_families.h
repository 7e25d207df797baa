// The kernel family of l0op::Attention. See level0/families.h.
#pragma once

#include <bit>
#include <cstdint>

#include "level0/attention.h"
#include "opdev/kernel.h"

namespace opzero {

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

// No length is 0. A key that is hidden from every row of its head must not reach the result, even
// if it holds NaN.
struct AttentionCall {
  static constexpr const char* kName = "attention";
  static AttentionCall Of(const op::KernelCall& call);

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

inline AttentionCall AttentionCall::Of(const op::KernelCall& call) {
  using enum l0op::AttentionLayout;
  const auto layout = static_cast<l0op::AttentionLayout>(call.attributes[0]);
  const int64_t heads = call.attributes[1];
  const int64_t kv_heads = call.attributes[2];
  const int token_axis = layout == kBNSD ? 2 : 1;
  const int64_t packed_heads = layout == kBSH ? kv_heads : 1;
  AttentionCall result = {.batches = call.inputs[0].shape[0],
                          .kv_heads = kv_heads,
                          .group = heads / kv_heads,
                          .queries = call.inputs[0].shape[token_axis],
                          .keys = call.inputs[1].shape[token_axis],
                          .key_size = call.inputs[1].shape.back() / packed_heads,
                          .value_size = call.inputs[2].shape.back() / packed_heads,
                          .scale = static_cast<float>(std::bit_cast<double>(call.attributes[3]))};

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
  if (call.attributes[4] != 0) result.bias = next(kBNSD);
  if (call.attributes[5] != 0) result.mask = next(kBNSD);
  result.out = next(layout, result.value_size);
  if (call.outputs.size() > 1) result.lse = next(kBNSD);
  return result;
}

}  // namespace opzero
