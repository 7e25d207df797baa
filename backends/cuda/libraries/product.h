// The geometry of a matmul call, as pure functions of its shapes and strides.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/libraries/operands.h"

namespace opzero::cuda::libraries {

// An operand's strides, with 0 along an axis where it repeats or has length 1.
struct Matrices {
  size_t slot;
  op::DataType dtype;
  op::Strides batch;
  int64_t row;
  int64_t column;
};

// out [rows, columns] = a [rows, depth] b [depth, columns], for each combination of `batch`.
struct Product {
  op::Shape batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrices a;
  Matrices b;
  Matrices out;
  std::vector<Matrices> extras;  // The epilogue's inputs.
  std::vector<EpilogueStep> steps;

  // Other projects have seen cuBLASLt fail on more than 65,535. A multiple of 1,024 leaves each
  // call's addresses as aligned as the first's.
  static constexpr int64_t kMostBatchesPerCall = 64'512;

  // Library calls go along the last batch axis, and there is always one.
  int64_t batches_per_call() const { return std::min(batch.back(), kMostBatchesPerCall); }
  int64_t calls() const {
    return op::NumElements(batch) / batch.back() * ((batch.back() - 1) / kMostBatchesPerCall + 1);
  }

  void ForEachOperand(const auto& visit) { Visit(*this, visit); }
  void ForEachOperand(const auto& visit) const { Visit(*this, visit); }

 private:
  static void Visit(auto& product, const auto& visit) {
    for (auto* operand : {&product.a, &product.b, &product.out}) visit(*operand);
    for (auto& extra : product.extras) visit(extra);
  }
};

// With as few batch axes as the strides allow: they merge with each other, and one along which a
// factor repeats merges with the other's rows or columns. The output is row-major if it can be.
Product ProductOf(const op::KernelCall& call);

// The same values, as out' = b' a'.
Product Transposed(Product product);

// The distance between rows, if each is contiguous and they follow without overlap.
std::optional<int64_t> RowPitch(int64_t rows, int64_t columns, int64_t row, int64_t column);

// Row-major or column-major.
inline bool IsPitched(const Matrices& matrices, int64_t rows, int64_t columns) {
  return RowPitch(rows, columns, matrices.row, matrices.column) ||
         RowPitch(columns, rows, matrices.column, matrices.row);
}

}  // namespace opzero::cuda::libraries
