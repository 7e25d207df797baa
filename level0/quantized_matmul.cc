#include "level0/quantized_matmul.h"

#include <algorithm>

#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/quantized_families.h"

namespace l0op {
namespace {

constexpr op::DataTypeSet kWeightTypes = {DataType::kInt4, DataType::kInt8};
constexpr op::DataTypeSet kTypes = op::kHalfTypes | op::DataTypeSet{DataType::kFloat32};

const op::Op kQuantizedMatMul("QuantizedMatMul", kWeightTypes);
const FamilyOp<opzero::QuantizedMatMulCall> kQuantizedFamily(kTypes);

// A weight as the family takes it.
struct Codes {
  const aclTensor* tensor;
  int64_t first = 0;
  op::Strides strides = {0, 0};
};

// The planner counts in whole bytes, so it is shown those that the nibbles span. They are loaded
// from the caller's descriptor, which keeps them subject to rebinding.
Codes BytesOfNibbles(Recorder& recorder, const aclTensor* weight) {
  const opzero::Descriptor& tensor = opzero::DescriptorOf(weight);
  Require(tensor.buffer == opzero::kNoBuffer, "weight is virtual, which int4 cannot be");
  Codes codes = {};
  int64_t lowest = tensor.offset();
  int64_t highest = tensor.offset();
  for (int axis = 0; axis < 2; ++axis) {
    if (tensor.shape()[axis] == 1) continue;
    codes.strides[axis] = tensor.strides()[axis];
    (codes.strides[axis] < 0 ? lowest : highest) +=
        (tensor.shape()[axis] - 1) * codes.strides[axis];
  }
  const int64_t first_byte = lowest / 2;
  Graph& graph = recorder.graph();
  const int32_t memory = graph.AddMemory(
      {tensor.viewed != nullptr ? tensor.viewed : &tensor, tensor.base, first_byte});
  codes.tensor = recorder.Result(
      graph.Load(memory, Layout::Dense({highest / 2 - first_byte + 1}), DataType::kUInt8));
  codes.first = tensor.offset() - 2 * first_byte;
  return codes;
}

}  // namespace

op::Shape QuantizedMatMulRule(op::NamedTensor x, op::NamedTensor weight, op::NamedTensor scale,
                              op::NamedTensor offset, op::NamedTensor bias, int64_t groupSize) {
  op::ExpectType(x, kTypes);
  op::ExpectRank(x, 1, op::kMaxRank);
  op::ExpectType(weight, kWeightTypes);
  op::ExpectRank(weight, 2, 2);
  const int64_t depth = weight->shape()[0];
  const int64_t columns = weight->shape()[1];
  Require(x->shape().back() == depth, weight.name, " has ", depth, " rows, but ", x.name, " has ",
          x->shape().back(), " columns");
  Require(groupSize >= 0, "groupSize is ", groupSize, ", but must not be negative");
  const int64_t groups = groupSize == 0 ? 1 : depth / groupSize + (depth % groupSize != 0 ? 1 : 0);
  for (const auto& [tensor, rows] : {std::pair(scale, groups), {offset, groups}, {bias, 1}}) {
    if (tensor == nullptr) continue;
    op::ExpectType(tensor, kTypes);
    op::ExpectBroadcastsTo(tensor, {rows, columns});
  }
  op::Shape shape = x->shape();
  shape.back() = columns;
  return shape;
}

const aclTensor* QuantizedMatMul(const aclTensor* x, const aclTensor* weight,
                                 const aclTensor* scale, const aclTensor* offset,
                                 const aclTensor* bias, int64_t groupSize,
                                 aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    const op::Shape shape = QuantizedMatMulRule({x, "x"}, {weight, "weight"}, {scale, "scale"},
                                                {offset, "offset"}, {bias, "bias"}, groupSize);
    const int64_t depth = x->shape().back();
    const int64_t elements = op::NumElements(shape);
    if (elements == 0 || (depth == 0 && bias == nullptr)) {
      return recorder.Result(graph.Zeros(shape, x->dtype()));
    }
    const op::Shape matrix = {elements / shape.back(), shape.back()};
    if (depth == 0) {
      const Value row = graph.Cast(recorder.Read(bias), x->dtype());
      return recorder.Result(graph.Reshape(graph.Broadcast(row, matrix), shape));
    }
    const Codes codes =
        weight->dtype() == DataType::kInt4 ? BytesOfNibbles(recorder, weight) : Codes{weight};
    const aclTensor* product = kQuantizedFamily.Record(
        executor,
        {{"x", recorder.Result(graph.Reshape(recorder.Read(x), {matrix[0], depth}))},
         {"weight", codes.tensor, kTensor},
         {"scale", scale},
         {"offset", offset, kOptional},
         {"bias", bias, kOptional}},
        {.group_size = groupSize == 0 ? depth : std::min(groupSize, depth),
         .has_offset = offset != nullptr,
         .has_bias = bias != nullptr,
         .nibbles = {codes.first, codes.strides[0], codes.strides[1]}},
        [&] { return executor->AllocTensor(matrix, x->dtype()); });
    return recorder.Result(graph.Reshape(recorder.Read(product), shape));
  };
  return Record(kQuantizedMatMul, executor,
                {{"x", x, kTensor},
                 {"weight", weight},
                 {"scale", scale, kTensor},
                 {"offset", offset, kOptional},
                 {"bias", bias, kOptional},
                 {"groupSize", groupSize}},
                lower);
}

}  // namespace l0op
