// The geometry of a matmul call, as pure functions of its shapes and strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "level0/library_families.h"

namespace opzero {

// An operand's strides, with 0 along an axis where it repeats or has length 1.
struct MatrixStack {
  size_t slot;
  op::DataType dtype;
  op::Strides batch;
  int64_t row;
  int64_t column;
};

// out [rows, columns] = a [rows, depth] b [depth, columns], for each combination of `batch`.
struct StackedProduct {
  // It keeps no batch axis of length 1.
  static StackedProduct Of(const op::KernelCall& call);

  // Leaves as few batch axes as the strides allow. They merge with each other, and entries that
  // share b, such as the heads of a group in attention, become more rows if `allows` the result.
  void FoldBatch(absl::FunctionRef<bool(const StackedProduct&)> allows = [](const auto&) {
    return true;
  });
  // The same values, as out' = b' a'.
  void Transpose();
  void EraseBatchAxis(int axis);

  // From an operand's address to its matrix for an entry of the batch, counted in row-major order.
  int64_t BytesBefore(int64_t entry, const MatrixStack& operand) const;

  void ForEachOperand(const auto& visit) { Visit(*this, visit); }
  void ForEachOperand(const auto& visit) const { Visit(*this, visit); }
  bool AllOperands(absl::FunctionRef<bool(const MatrixStack&)> holds) const;

  op::Shape batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  MatrixStack a;
  MatrixStack b;
  MatrixStack out;
  std::vector<MatrixStack> extras;  // The epilogue's inputs.

 private:
  static void Visit(auto& product, const auto& visit) {
    for (auto* operand : {&product.a, &product.b, &product.out}) visit(*operand);
    for (auto& extra : product.extras) visit(extra);
  }
};

}  // namespace opzero
