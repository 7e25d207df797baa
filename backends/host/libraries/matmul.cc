// Large products go to oneDNN where it has a faster kernel. The rest go to loops that need no
// compiling for each shape, and no whole copy of 16-bit weights.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "backends/host/libraries/family.h"
#include "backends/host/libraries/matmul_tiles.h"
#include "backends/host/libraries/onednn_matmul.h"
#include "backends/host/libraries/panel_matmul.h"
#include "backends/host/matrices/product_loops.h"
#include "backends/host/threads.h"
#include "level0/library_families.h"

namespace opzero::host {
namespace {

struct Method {
  void (*add)(const ProductBlock& block);
  Extent most;
  int64_t depth;
};

std::optional<Method> MethodForFewRows(const MatMulTiles& tiles) {
  // Dot products run nearly as fast as panels, and spare b's transposition.
  if (tiles.rows() <= 2 * kFewRows && tiles.b().row_stride == 1) {
    return Method{AddDotProducts, {2 * kFewRows, 512}, 4096};
  }
  if (tiles.rows() <= kFewRows && tiles.b().col_stride == 1) {
    return Method{AddScaledRows, {kFewRows, 4096}, 512};
  }
  return std::nullopt;
}

// It reads b as it lies.
class FewRowsMatMul final : public BoundKernel {
 public:
  FewRowsMatMul(MatMulTiles tiles, const Method& method)
      : tiles_(std::move(tiles)), method_(method) {
    tiles_.Cut({tiles_.rows(), 1, method_.most.rows},
               {tiles_.cols(), kSumsColumnUnit, method_.most.cols});
  }

  void Run(const KernelArguments& arguments) const override {
    tiles_.Run(arguments, [this](const MatMulTiles::Tile& tile) { tile.WriteAll(Multiply(tile)); });
  }

 private:
  Matrix Multiply(const MatMulTiles::Tile& tile) const {
    const Extent extent = {tile.rows.count, tile.cols.count};
    // An odd number of cache lines spreads a column over the cache's sets.
    const int64_t stride = RoundUp(extent.cols, kSumsColumnUnit) + kGranule;
    auto* scratch = reinterpret_cast<float*>(tiles_.ScratchForSums(
        extent.rows * (stride + method_.depth) * static_cast<int64_t>(sizeof(float))));
    const FloatRows sums = {scratch, stride};
    const FloatRows a = {sums[extent.rows],
                         std::min(RoundUp(tiles_.depth(), kGranule), method_.depth)};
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
  if (const std::optional<Method> method = MethodForFewRows(tiles)) {
    return std::make_unique<FewRowsMatMul>(std::move(tiles), *method);
  }
  return BindOnPanels(std::move(tiles));
}

[[maybe_unused]] const bool kMatMulRegistered =
    RegisterLibraryFamily<BindMatMul>(MatMulCall::kName);

}  // namespace
}  // namespace opzero::host
