#include "backends/host/libraries/epilogue.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "backends/host/loops/loop.h"

namespace opzero::host {
namespace {

constexpr int64_t kBlockSize = 4096;
using Block = std::array<float, kBlockSize>;

// `matrix` as float32 with contiguous rows, in `spare` if it is not so already.
FloatRows AsFloatRows(const Matrix& matrix, Extent extent, Block& spare) {
  if (matrix.dtype == op::DataType::kFloat32 && matrix.col_stride == 1) {
    return {reinterpret_cast<float*>(matrix.data), matrix.row_stride};
  }
  const bool repeats = matrix.row_stride == 0;
  const FloatRows rows = {spare.data(), repeats ? 0 : extent.cols};
  LoadMatrix(rows, matrix, {repeats ? 1 : extent.rows, extent.cols});
  return rows;
}

// `matrix` as ApplyStep takes it.
Matrix AsOperand(const Matrix& matrix, Extent extent, Block& spare) {
  if (matrix.col_stride != 0) return AsFloatRows(matrix, extent, spare).AsMatrix();
  Matrix column = AsFloatRows(matrix.Transposed(), {1, extent.rows}, spare).AsMatrix();
  column.row_stride = 0;
  return column.Transposed();
}

}  // namespace

void Epilogue::Write(const Matrix& sums, std::span<const Matrix> operands, Extent extent) const {
  // Rows are to run along the output's memory.
  const Matrix& out = operands.back();
  const bool turns =
      extent.rows > 1 && (extent.cols == 1 || std::abs(out.row_stride) < std::abs(out.col_stride));
  if (turns) std::swap(extent.rows, extent.cols);
  // Enough rows to transpose whole cache lines.
  const int64_t cols = std::min(extent.cols, kBlockSize / std::min(extent.rows, kGranule));
  const int64_t rows = kBlockSize / cols;

  alignas(kCacheLine) Block spare_sums;
  alignas(kCacheLine) Block spare_operand;
  for (int64_t row = 0; row < extent.rows; row += rows) {
    for (int64_t col = 0; col < extent.cols; col += cols) {
      const Extent part = {std::min(rows, extent.rows - row), std::min(cols, extent.cols - col)};
      const auto part_of = [&](const Matrix& matrix) {
        return (turns ? matrix.Transposed() : matrix).From(row, col);
      };
      const FloatRows values = AsFloatRows(part_of(sums), part, spare_sums);
      auto operand = operands.begin();
      for (const EpilogueStep step : steps_) {
        const bool unary = step == EpilogueStep::kRelu;
        ApplyStep(step, values,
                  unary ? Matrix{} : AsOperand(part_of(*operand++), part, spare_operand), part);
      }
      StoreMatrix(part_of(out), values, part);
    }
  }
}

}  // namespace opzero::host
