#include "backends/host/libraries/product.h"

#include <algorithm>
#include <span>
#include <utility>

#include "backends/host/threads.h"

namespace opzero::host {

Product::Product(const op::KernelCall& call)
    : shape_(call.outputs[0].shape),
      depth_(call.inputs[0].shape.back()),
      views_(ViewsOf(call)),
      epilogue_(call) {
  FoldBatchIntoRows();
  if (cols() <= kFewRows && cols() < rows()) {
    Transpose();
    FoldBatchIntoRows();
  }
}

Matrix Product::MatrixOf(const View& view) {
  return {view.data, view.dtype, view.strides[view.strides.size() - 2], view.strides.back()};
}

// Entries that share b, such as the heads of a group in attention, are more rows of one product.
void Product::FoldBatchIntoRows() {
  const int row_axis = shape_.size() - 2;
  for (int axis = row_axis - 1; axis >= 0; --axis) {
    if (shape_[axis] == 1 || views_[1].strides[axis] != 0) continue;
    const auto continues_rows = [&](const View& view) {
      return &view == &views_[1] || view.strides[axis] == rows() * view.strides[row_axis];
    };
    if (rows() == 1) {
      for (View& view : views_) {
        if (&view != &views_[1]) view.strides[row_axis] = view.strides[axis];
      }
    } else if (!std::ranges::all_of(views_, continues_rows)) {
      continue;
    }
    shape_[row_axis] *= std::exchange(shape_[axis], 1);
  }
}

// (a b)' = b' a'
void Product::Transpose() {
  const int row_axis = shape_.size() - 2;
  std::swap(shape_[row_axis], shape_.back());
  for (View& view : views_) std::swap(view.strides[row_axis], view.strides.back());
  std::swap(views_[0], views_[1]);
  transposed_ = true;
}

int64_t Product::tiles() const {
  return op::NumElements(shape_) / (rows() * cols()) * row_split_.count() * col_split_.count();
}

void Product::Cut(const Split& rows, const Split& cols) {
  row_split_ = rows;
  col_split_ = cols;
  const double terms = static_cast<double>(op::NumElements(shape_)) * static_cast<double>(depth_);
  shares_ = SharesFor(terms / static_cast<double>(std::min(this->rows(), kFewRows)));
  while (!SharesEvenly(tiles(), shares_)) {
    const bool tall = row_split_.piece() > col_split_.piece();
    if (!(tall && row_split_.Refine(kFewRows)) && !col_split_.Refine()) break;
  }
  shares_ = static_cast<int>(std::min<int64_t>(shares_, tiles()));
}

void Product::Run(const op::KernelLaunch& launch,
                  absl::FunctionRef<Matrix(const Tile&)> multiply) const {
  RunShares(shares_, [&](int share) {
    const Range mine = ShareOf(tiles(), share, shares_);
    Matrices matrices(views_.size());
    for (int64_t number = mine.first; number < mine.first + mine.count; ++number) {
      // Consecutive tiles share their part of b.
      int64_t rest = number;
      const auto next = [&rest](int64_t count) {
        return count == 1 ? 0 : std::exchange(rest, rest / count) % count;
      };
      const Range rows = row_split_[next(row_split_.count())];
      const Range cols = col_split_[next(col_split_.count())];
      op::Dims entry = op::Dims::Filled(shape_.size() - 2, 0);
      for (int axis = entry.size() - 1; axis >= 0; --axis) entry[axis] = next(shape_[axis]);

      for (size_t i = 0; i < views_.size(); ++i) {
        const bool is_factor = i < kLibraryInputs;
        View view = views_[i];
        view.data = static_cast<std::byte*>(launch.addresses[is_factor && transposed_ ? 1 - i : i]);
        matrices[i] = MatrixOf(view.From(entry));
        if (!is_factor) matrices[i] = matrices[i].From(rows.first, cols.first);
      }
      epilogue_.Write(multiply({share, matrices[0], matrices[1], rows, cols}),
                      std::span(matrices).subspan(kLibraryInputs), {rows.count, cols.count});
    }
  });
}

}  // namespace opzero::host
