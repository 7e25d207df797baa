// A matmul call in the form that cuBLASLt wants, as pure functions of its shapes and strides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/common/products/stacked_product.h"
#include "backends/cuda/libraries/operands.h"

namespace opzero::cuda::libraries {

struct Product : StackedProduct {
  std::vector<Action> steps;

  // Other projects have seen cuBLASLt fail on more than 65,535. A multiple of 1,024 leaves each
  // call's addresses as aligned as the first's.
  static constexpr int64_t kMostBatchesPerCall = 64'512;

  // Library calls go along the last batch axis, and there is always one.
  int64_t batches_per_call() const { return std::min(batch.back(), kMostBatchesPerCall); }
  int64_t calls() const {
    return op::NumElements(batch) / batch.back() * ((batch.back() - 1) / kMostBatchesPerCall + 1);
  }
};

// With its batch folded into the rows or the columns where the operands stay pitched. The output is
// row-major if it can be.
Product ProductOf(const LibraryCall& call);

// The distance between rows, if each is contiguous and they follow without overlap.
std::optional<int64_t> RowPitch(int64_t rows, int64_t columns, int64_t row, int64_t column);

// Row-major or column-major.
inline bool IsPitched(const MatrixStack& matrices, int64_t rows, int64_t columns) {
  return RowPitch(rows, columns, matrices.row, matrices.column) ||
         RowPitch(columns, rows, matrices.column, matrices.row);
}

}  // namespace opzero::cuda::libraries
