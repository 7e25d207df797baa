// Large products go to oneDNN where it has a faster kernel. The rest go to loops that need no
// compiling for each shape, and no copy of 16-bit weights.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

#include "backends/host/libraries/family.h"
#include "backends/host/libraries/matmul_tiles.h"
#include "backends/host/libraries/onednn_matmul.h"
#include "backends/host/matrices/product_loops.h"
#include "backends/host/threads.h"
#include "level0/library_families.h"

namespace opzero::host {
namespace {

struct Method {
  void (*add)(const ProductBlock& block);
  int64_t row_unit;
  Extent most;
  int64_t depth;
};

Method MethodFor(const MatMulTiles& tiles) {
  // Dot products run nearly as fast as panels, and spare b's transposition.
  if (tiles.rows() <= 2 * kFewRows && tiles.b().row_stride == 1) {
    return {AddDotProducts, 1, {2 * kFewRows, 512}, 4096};
  }
  if (tiles.rows() <= kFewRows && tiles.b().col_stride == 1) {
    return {AddScaledRows, 1, {kFewRows, 4096}, 512};
  }
  return {AddPanelProducts, kPanelRows, {44 * kPanelRows, 576}, kPanelDepth};
}

class LoopMatMul final : public BoundKernel {
 public:
  explicit LoopMatMul(MatMulTiles tiles) : tiles_(std::move(tiles)), method_(MethodFor(tiles_)) {
    tiles_.Cut({tiles_.rows(), method_.row_unit, method_.most.rows},
               {tiles_.cols(), kPanelCols, method_.most.cols});
  }

  void Run(const KernelArguments& arguments) const override {
    tiles_.Run(arguments, [this](const MatMulTiles::Tile& tile) { return Multiply(tile); });
  }

 private:
  // Short rows of float32 that lie close together gain nothing from a copy.
  bool IsPackedAlready(const Matrix& a) const {
    return method_.add == AddPanelProducts && a.dtype == op::DataType::kFloat32 &&
           a.col_stride == 1 && std::max(tiles_.depth(), std::abs(a.row_stride)) <= kPanelDepth;
  }

  Matrix Multiply(const MatMulTiles::Tile& tile) const {
    const Extent extent = {tile.rows.count, tile.cols.count};
    const int64_t rows = RoundUp(extent.rows, method_.row_unit);
    // An odd number of cache lines spreads a column over the cache's sets.
    const int64_t stride = RoundUp(extent.cols, kPanelCols) + kGranule;
    auto* scratch = reinterpret_cast<float*>(tiles_.ScratchForSums(
        rows * (stride + method_.depth) * static_cast<int64_t>(sizeof(float))));
    const FloatRows sums = {scratch, stride};
    if (rows == extent.rows && IsPackedAlready(tile.a)) {
      const FloatRows a = {reinterpret_cast<float*>(tile.a.From(tile.rows.first, 0).data),
                           tile.a.row_stride};
      method_.add({sums, a, tile.b.From(0, tile.cols.first), extent, tiles_.depth(), true});
      return sums.AsMatrix();
    }
    const FloatRows a = {sums[rows], std::min(RoundUp(tiles_.depth(), kGranule), method_.depth)};
    std::fill(a[extent.rows], a[rows], 0.0F);
    for (int64_t k = 0; k < tiles_.depth(); k += method_.depth) {
      const int64_t depth = std::min(method_.depth, tiles_.depth() - k);
      LoadMatrix(a, tile.a.From(tile.rows.first, k), {extent.rows, depth});
      for (int64_t row = 0; row < extent.rows && depth % kGranule != 0; ++row) {
        std::fill(a[row] + depth, a[row] + RoundUp(depth, kGranule), 0.0F);
      }
      method_.add({sums, a, tile.b.From(k, tile.cols.first), extent, depth, k == 0});
    }
    return sums.AsMatrix();
  }

  MatMulTiles tiles_;
  Method method_;
};

std::unique_ptr<BoundKernel> BindMatMul(const LibraryCall& call) {
  MatMulTiles tiles(call);
  if (SuitsOneDnn(tiles)) {
    if (auto kernel = BindOneDnn(tiles, ArgumentsOf<MatMulCall>(call).math_mode)) return kernel;
  }
  return std::make_unique<LoopMatMul>(std::move(tiles));
}

[[maybe_unused]] const bool kMatMulRegistered =
    RegisterLibraryFamily<BindMatMul>(MatMulCall::kName);

}  // namespace
}  // namespace opzero::host
