#include "backends/common/products/stacked_product.h"

#include <span>
#include <utility>

namespace opzero {
namespace {

bool MergeTwoBatchAxes(StackedProduct& product) {
  for (int outer = 0; outer < product.batch.size(); ++outer) {
    for (int inner = 0; inner < product.batch.size(); ++inner) {
      const auto continues = [&](const MatrixStack& operand) {
        return operand.batch[outer] == product.batch[inner] * operand.batch[inner];
      };
      if (inner == outer || !product.AllOperands(continues)) continue;
      product.batch[inner] *= product.batch[outer];
      product.EraseBatchAxis(outer);
      return true;
    }
  }
  return false;
}

bool MergeBatchAxisWithRows(StackedProduct& product,
                            absl::FunctionRef<bool(const StackedProduct&)> allows) {
  for (int axis = 0; axis < product.batch.size(); ++axis) {
    if (product.b.batch[axis] != 0) continue;
    StackedProduct merged = product;
    merged.rows *= product.batch[axis];
    bool continues = true;
    merged.ForEachOperand([&](MatrixStack& operand) {
      if (&operand == &merged.b) return;
      if (product.rows == 1) operand.row = operand.batch[axis];
      continues = continues && operand.batch[axis] == product.rows * operand.row;
    });
    merged.EraseBatchAxis(axis);
    if (!continues || !allows(merged)) continue;
    product = std::move(merged);
    return true;
  }
  return false;
}

}  // namespace

StackedProduct StackedProduct::Of(const op::KernelCall& call) {
  const op::Shape& shape = call.outputs[0].shape;
  const int batch_rank = shape.size() - 2;
  const auto batch_part = [&](const op::Dims& dims) {
    return op::Dims(std::span(dims.data(), batch_rank));
  };
  const auto stack = [&](size_t slot) {
    const op::Strides strides = SteppedStrides(OperandAt(call, slot));
    return MatrixStack{slot, OperandAt(call, slot).dtype, batch_part(strides), strides[batch_rank],
                       strides.back()};
  };
  StackedProduct product = {.batch = batch_part(shape),
                            .rows = shape[batch_rank],
                            .columns = shape.back(),
                            .depth = call.inputs[0].shape.back(),
                            .a = stack(0),
                            .b = stack(1),
                            .out = stack(call.inputs.size())};
  for (size_t slot = kFactors; slot < call.inputs.size(); ++slot) {
    product.extras.push_back(stack(slot));
  }
  for (int axis = batch_rank - 1; axis >= 0; --axis) {
    if (product.batch[axis] == 1) product.EraseBatchAxis(axis);
  }
  return product;
}

void StackedProduct::FoldBatch(absl::FunctionRef<bool(const StackedProduct&)> allows) {
  while (MergeTwoBatchAxes(*this) || MergeBatchAxisWithRows(*this, allows)) {
  }
}

void StackedProduct::Transpose() {
  std::swap(a, b);
  std::swap(rows, columns);
  ForEachOperand([](MatrixStack& operand) { std::swap(operand.row, operand.column); });
}

void StackedProduct::EraseBatchAxis(int axis) {
  batch.erase(axis);
  ForEachOperand([&](MatrixStack& operand) { operand.batch.erase(axis); });
}

bool StackedProduct::AllOperands(absl::FunctionRef<bool(const MatrixStack&)> holds) const {
  bool all = true;
  ForEachOperand([&](const MatrixStack& operand) { all = all && holds(operand); });
  return all;
}

int64_t StackedProduct::BytesBefore(int64_t entry, const MatrixStack& operand) const {
  int64_t offset = 0;
  for (int axis = batch.size() - 1; axis > 0; entry /= batch[axis--]) {
    offset += entry % batch[axis] * operand.batch[axis];
  }
  if (!batch.empty()) offset += entry * operand.batch[0];
  return offset * op::SizeOf(operand.dtype);
}

}  // namespace opzero
