// A matmul call as a batch of products, arranged to read b as seldom as it can, and cut into tiles.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "backends/common/products/stacked_product.h"
#include "backends/host/fused/epilogue.h"
#include "backends/host/libraries/split.h"
#include "backends/host/libraries/view.h"

namespace opzero::host {

// Up to here, a product takes about as long as reading b does.
inline constexpr int64_t kFewRows = 8;

class MatMulTiles {
 public:
  struct Tile {
    void WriteAll(const Matrix& sums) const { write(sums, {0, rows.count}, {0, cols.count}); }

    int share;
    Matrix a;  // Both whole, for this entry of the batch.
    Matrix b;
    Matrix out;  // From the tile's first element. It may hold the sums.
    Range rows;
    Range cols;
    int64_t companion;  // As in PanelProduct, for sums that lie in `out`.
    // Takes a part of the tile through the epilogue. All three count from the tile's first element.
    absl::FunctionRef<void(const Matrix& sums, Range rows, Range cols)> write;
  };

  explicit MatMulTiles(const LibraryCall& call);

  int64_t rows() const { return product_.rows; }
  int64_t cols() const { return product_.columns; }
  int64_t depth() const { return product_.depth; }
  // With no data.
  Matrix a() const { return MatrixOf(product_.a, nullptr); }
  Matrix b() const { return MatrixOf(product_.b, nullptr); }

  // Cuts finer than this if the threads need it.
  void Cut(const Split& rows, const Split& cols);
  Extent tile() const { return {row_split_.piece(), col_split_.piece()}; }
  int shares() const { return shares_; }

  // Memory of this thread's in which a tile's sums last until they are written.
  std::byte* ScratchForSums(int64_t bytes) const {
    return Scratch(epilogue_.scratch_bytes() + bytes) + epilogue_.scratch_bytes();
  }

  // `multiply` is to write each of a tile's sums.
  void Run(const KernelArguments& launch, absl::FunctionRef<void(const Tile&)> multiply) const;

 private:
  static Matrix MatrixOf(const MatrixStack& stack, std::byte* data) {
    return {data, stack.dtype, stack.row, stack.column};
  }
  int64_t tiles() const;

  StackedProduct product_;
  Epilogue epilogue_;
  Split row_split_;
  Split col_split_;
  int shares_ = 1;
};

}  // namespace opzero::host
