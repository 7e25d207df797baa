#include "backends/host/libraries/matmul_tiles.h"

#include <algorithm>
#include <utility>

#include "backends/host/matrices/panels.h"
#include "backends/host/threads.h"

namespace opzero::host {

MatMulTiles::MatMulTiles(const LibraryCall& call)
    : product_(StackedProduct::Of(call)), epilogue_(call) {
  product_.FoldBatch();
  if (cols() <= kFewRows && cols() < rows()) {
    product_.Transpose();
    product_.FoldBatch();
  }
}

int64_t MatMulTiles::tiles() const {
  return op::NumElements(product_.batch) * row_split_.count() * col_split_.count();
}

void MatMulTiles::Cut(const Split& rows, const Split& cols) {
  row_split_ = rows;
  col_split_ = cols;
  const auto results =
      static_cast<double>(op::NumElements(product_.batch) * this->rows() * this->cols());
  const double moves_each =
      static_cast<double>(depth()) / static_cast<double>(std::min(this->rows(), kFewRows));
  shares_ = SharesFor(results * std::max<double>(moves_each, epilogue_.cost()));
  while (!SharesEvenly(tiles(), shares_)) {
    const bool tall = row_split_.piece() > col_split_.piece();
    if (!(tall && row_split_.Refine(kFewRows)) && !col_split_.Refine()) break;
  }
  shares_ = static_cast<int>(std::min<int64_t>(shares_, tiles()));
}

void MatMulTiles::Run(const KernelArguments& launch,
                      absl::FunctionRef<void(const Tile&)> multiply) const {
  RunShares(shares_, [&](int share) {
    const Range mine = ShareOf(tiles(), share, shares_);
    Matrices written(product_.extras.size() + 2);
    for (int64_t number = mine.first; number < mine.first + mine.count; ++number) {
      // Consecutive tiles share their rows of a, since only b is fetched ahead.
      int64_t entry = number;
      const auto next = [&entry](int64_t count) {
        return count == 1 ? 0 : std::exchange(entry, entry / count) % count;
      };
      const Range cols = col_split_[next(col_split_.count())];
      const Range rows = row_split_[next(row_split_.count())];
      const auto whole = [&](const MatrixStack& stack) {
        auto* first = static_cast<std::byte*>(launch.addresses[stack.slot]);
        return MatrixOf(stack, first + product_.BytesBefore(entry, stack));
      };
      const auto part = [&](const MatrixStack& stack) {
        return whole(stack).From(rows.first, cols.first);
      };
      written.back() = part(product_.out);
      std::ranges::transform(product_.extras, written.begin() + 1, part);
      const Matrix& out = written.back();
      const auto alike = std::find_if(written.begin() + 1, written.end(), [&](const Matrix& each) {
        return each.dtype == out.dtype && each.row_stride == out.row_stride &&
               each.col_stride == out.col_stride;
      });
      const auto write = [&](const Matrix& sums, Range down, Range across) {
        Matrices parts = written;
        parts.front() = sums;
        for (Matrix& each : parts) each = each.From(down.first, across.first);
        epilogue_.Write(parts, {down.count, across.count}, launch.scalars);
      };
      multiply({share, whole(product_.a), whole(product_.b), out, rows, cols,
                Distance(out.data, alike->data), write});
    }
  });
}

}  // namespace opzero::host
