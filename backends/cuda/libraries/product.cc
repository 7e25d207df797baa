#include "backends/cuda/libraries/product.h"

namespace opzero::cuda::libraries {
namespace {

// The longest axis that every operand walks forwards, or else a new one of length 1.
void PutLibraryAxisLast(Product& product) {
  int best = -1;
  for (int axis = 0; axis < product.batch.size(); ++axis) {
    const auto forwards = [&](const MatrixStack& operand) { return operand.batch[axis] >= 0; };
    if (product.AllOperands(forwards) && (best < 0 || product.batch[axis] > product.batch[best])) {
      best = axis;
    }
  }
  product.batch.push_back(best < 0 ? 1 : product.batch[best]);
  product.ForEachOperand(
      [&](MatrixStack& operand) { operand.batch.push_back(best < 0 ? 0 : operand.batch[best]); });
  if (best >= 0) product.EraseBatchAxis(best);
}

}  // namespace

Product ProductOf(const LibraryCall& call) {
  Product product = {StackedProduct::Of(call), ActionsOf(call)};
  for (int side = 0; side < 2; ++side) {
    product.FoldBatch([](const StackedProduct& folded) {
      return IsPitched(folded.a, folded.rows, folded.depth) &&
             IsPitched(folded.out, folded.rows, folded.columns);
    });
    product.Transpose();
  }
  PutLibraryAxisLast(product);
  if (product.out.column != 1 && product.out.row == 1) product.Transpose();
  return product;
}

std::optional<int64_t> RowPitch(int64_t rows, int64_t columns, int64_t row, int64_t column) {
  if (columns > 1 && column != 1) return std::nullopt;
  if (rows == 1) return columns;
  return row >= columns ? std::optional(row) : std::nullopt;
}

}  // namespace opzero::cuda::libraries
