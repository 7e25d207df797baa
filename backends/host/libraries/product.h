// A matmul call as a batch of products, arranged to read b as seldom as it can, and cut into tiles.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backends/host/libraries/epilogue.h"
#include "backends/host/libraries/split.h"
#include "backends/host/libraries/view.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

// Up to here, a product takes about as long as reading b does.
inline constexpr int64_t kFewRows = 8;

class Product {
 public:
  struct Tile {
    int share;
    Matrix a;  // Both whole, for this entry of the batch.
    Matrix b;
    Range rows;
    Range cols;
  };

  explicit Product(const op::KernelCall& call);

  int64_t rows() const { return shape_[shape_.size() - 2]; }
  int64_t cols() const { return shape_.back(); }
  int64_t depth() const { return depth_; }
  // With no data.
  Matrix a() const { return MatrixOf(views_[0]); }
  Matrix b() const { return MatrixOf(views_[1]); }

  // Cuts finer than this if the threads need it.
  void Cut(const Split& rows, const Split& cols);
  Extent tile() const { return {row_split_.piece(), col_split_.piece()}; }
  int shares() const { return shares_; }

  // Writes the output, given a way to get each tile's sums.
  void Run(const op::KernelLaunch& launch, absl::FunctionRef<Matrix(const Tile&)> multiply) const;

 private:
  static Matrix MatrixOf(const View& view);
  void FoldBatchIntoRows();
  void Transpose();
  int64_t tiles() const;

  op::Shape shape_;  // The output's.
  int64_t depth_;
  Views views_;
  bool transposed_ = false;  // Then a and b have each other's addresses.
  Epilogue epilogue_;
  Split row_split_;
  Split col_split_;
  int shares_ = 1;
};

}  // namespace opzero::host
