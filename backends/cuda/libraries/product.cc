#include "backends/cuda/libraries/product.h"

#include <utility>

namespace opzero::cuda::libraries {
namespace {

void EraseAxis(Product& product, int axis) {
  product.batch.erase(axis);
  product.ForEachOperand([&](Matrices& operand) { operand.batch.erase(axis); });
}

bool AllOperands(const Product& product, const auto& holds) {
  bool all = true;
  product.ForEachOperand([&](const Matrices& operand) { all = all && holds(operand); });
  return all;
}

bool MergeTwoBatchAxes(Product& product) {
  for (int outer = 0; outer < product.batch.size(); ++outer) {
    for (int inner = 0; inner < product.batch.size(); ++inner) {
      const auto continues = [&](const Matrices& operand) {
        return operand.batch[outer] == product.batch[inner] * operand.batch[inner];
      };
      if (inner == outer || !AllOperands(product, continues)) continue;
      product.batch[inner] *= product.batch[outer];
      EraseAxis(product, outer);
      return true;
    }
  }
  return false;
}

bool MergeBatchAxisWithRows(Product& product) {
  for (int axis = 0; axis < product.batch.size(); ++axis) {
    if (product.b.batch[axis] != 0) continue;
    Product merged = product;
    merged.rows *= product.batch[axis];
    bool continues = true;
    merged.ForEachOperand([&](Matrices& operand) {
      if (&operand == &merged.b) return;
      if (product.rows == 1) operand.row = operand.batch[axis];
      continues = continues && operand.batch[axis] == product.rows * operand.row;
    });
    if (!continues || !IsPitched(merged.a, merged.rows, merged.depth) ||
        !IsPitched(merged.out, merged.rows, merged.columns)) {
      continue;
    }
    EraseAxis(merged, axis);
    product = std::move(merged);
    return true;
  }
  return false;
}

// The longest axis that every operand walks forwards, or else a new one of length 1.
void PutLibraryAxisLast(Product& product) {
  int best = -1;
  for (int axis = 0; axis < product.batch.size(); ++axis) {
    const auto forwards = [&](const Matrices& operand) { return operand.batch[axis] >= 0; };
    if (AllOperands(product, forwards) && (best < 0 || product.batch[axis] > product.batch[best])) {
      best = axis;
    }
  }
  product.batch.push_back(best < 0 ? 1 : product.batch[best]);
  product.ForEachOperand(
      [&](Matrices& operand) { operand.batch.push_back(best < 0 ? 0 : operand.batch[best]); });
  if (best >= 0) EraseAxis(product, best);
}

}  // namespace

Product ProductOf(const op::KernelCall& call) {
  const op::Shape& shape = call.outputs[0].shape;
  const int batch_rank = shape.size() - 2;
  const auto batch_part = [&](const op::Dims& dims) {
    return op::Dims(std::span(dims.data(), batch_rank));
  };
  const auto matrices = [&](size_t slot) {
    const op::Strides strides = SteppedStrides(OperandAt(call, slot));
    return Matrices{slot, OperandAt(call, slot).dtype, batch_part(strides), strides[batch_rank],
                    strides.back()};
  };
  Product product = {.batch = batch_part(shape),
                     .rows = shape[batch_rank],
                     .columns = shape.back(),
                     .depth = call.inputs[0].shape.back(),
                     .a = matrices(0),
                     .b = matrices(1),
                     .out = matrices(call.inputs.size()),
                     .steps = EpilogueOf(call)};
  for (size_t slot = kLibraryInputs; slot < call.inputs.size(); ++slot) {
    product.extras.push_back(matrices(slot));
  }

  for (int axis = batch_rank - 1; axis >= 0; --axis) {
    if (product.batch[axis] == 1) EraseAxis(product, axis);
  }
  for (int side = 0; side < 2; ++side) {
    while (MergeTwoBatchAxes(product) || MergeBatchAxisWithRows(product)) {
    }
    product = Transposed(std::move(product));
  }
  PutLibraryAxisLast(product);
  const bool column_major = product.out.column != 1 && product.out.row == 1;
  return column_major ? Transposed(std::move(product)) : product;
}

Product Transposed(Product product) {
  std::swap(product.a, product.b);
  std::swap(product.rows, product.columns);
  product.ForEachOperand([](Matrices& operand) { std::swap(operand.row, operand.column); });
  return product;
}

std::optional<int64_t> RowPitch(int64_t rows, int64_t columns, int64_t row, int64_t column) {
  if (columns > 1 && column != 1) return std::nullopt;
  if (rows == 1) return columns;
  return row >= columns ? std::optional(row) : std::nullopt;
}

}  // namespace opzero::cuda::libraries
