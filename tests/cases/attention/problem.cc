#include "tests/cases/attention/problem.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "opdev/operator.h"

namespace harness {
namespace {

std::span<const op::Parameter> Parameters() {
  for (const op::OperatorInfo* info : op::Operators()) {
    if (info->name == AttentionOperator().name) return info->parameters;
  }
  throw std::logic_error("the operator is not in the table");
}

size_t PositionOf(std::string_view name) {
  static const std::span<const op::Parameter> kParameters = Parameters();
  const auto found = std::ranges::find(kParameters, name, &op::Parameter::name);
  if (found == kParameters.end()) throw std::invalid_argument("no parameter " + std::string(name));
  return found - kParameters.begin();
}

Array WithHeadsPacked(const Array& array, std::string_view layout) {
  const Dims& shape = array.shape();
  return layout == "BSH" ? array.Reshaped({shape[0], shape[1], shape[2] * shape[3]}) : array;
}

Array InLayout(const Array& bnsd, std::string_view layout) {
  return layout == "BNSD" ? bnsd : WithHeadsPacked(ref::Permute(bnsd, {0, 2, 1, 3}), layout);
}

}  // namespace

ref::AttentionInputs RandomInputs(const Sizes& s) {
  return {Random(s.dtype, {s.batches, s.heads, s.queries, s.key_size}),
          Random(s.dtype, {s.batches, s.kv_heads, s.keys, s.key_size}),
          Random(s.dtype, {s.batches, s.kv_heads, s.keys, s.value_size}),
          0.25 / std::sqrt(s.key_size)};
}

AttentionProblem::AttentionProblem(const ref::AttentionInputs& inputs, const char* layout,
                                   Layout strides)
    : arguments_(Parameters().size(), nullptr) {
  const auto set = [&](std::string_view name, const Argument& argument) {
    arguments_[PositionOf(name)] = argument;
  };
  const ref::Attended expected = ref::Attention(inputs, std::string_view(layout) != "BNSD");
  set("query", In(InLayout(inputs.query, layout), strides));
  set("keys", TensorList{In(InLayout(inputs.key, layout), strides)});
  set("values", TensorList{In(InLayout(inputs.value, layout), strides)});
  if (inputs.bias) set("scoreBias", In(*inputs.bias, strides));
  if (inputs.mask) set("mask", In(*inputs.mask, strides));
  set("heads", inputs.query.shape()[1]);
  set("kvHeads", inputs.key.shape()[1]);
  set("scale", inputs.scale);
  set("tokensBefore", 65535);
  set("tokensAfter", 65535);
  set("layout", layout);
  set("wantLse", true);
  set("out", Out(WithHeadsPacked(expected.out, layout), strides));
  set("lseOut", Out(expected.lse, strides));
}

AttentionProblem AttentionProblem::With(std::string_view parameter,
                                        const Argument& argument) const {
  AttentionProblem problem = *this;
  problem.arguments_[PositionOf(parameter)] = argument;
  return problem;
}

const Tensor& AttentionProblem::tensor(std::string_view parameter) const {
  return arguments_[PositionOf(parameter)].tensors().front();
}

const Operator& AttentionOperator() {
  static const Operator kOperator = OP(aclnnFusedInferAttentionScoreV2);
  return kOperator;
}

}  // namespace harness
