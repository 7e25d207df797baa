#include "backends/host/libraries/onednn_matmul.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/libraries/onednn.h"

namespace opzero::host {
namespace {

// One primitive serves all tiles: the last along an axis is moved back to lie within it.
class OneDnnMatMul final : public BoundKernel {
 public:
  OneDnnMatMul(MatMulTiles tiles, onednn::Primitive primitive)
      : tiles_(std::move(tiles)),
        primitive_(std::move(primitive)),
        sums_(slab_.Reserve(tiles_.tile().rows * tiles_.tile().cols *
                            static_cast<int64_t>(sizeof(float)))),
        scratchpad_(slab_.Reserve(primitive_.scratchpad_size())) {}

  uint64_t workspace_size() const override { return tiles_.shares() * slab_.size(); }

  void Run(const KernelArguments& arguments) const override {
    tiles_.Run(arguments, [&](const MatMulTiles::Tile& tile) {
      const auto [rows, cols] = tiles_.tile();
      const int64_t row = std::min(tile.rows.first, tiles_.rows() - rows);
      const int64_t col = std::min(tile.cols.first, tiles_.cols() - cols);
      std::byte* slab = slab_.Of(tile.share, arguments);
      const Matrix sums = {slab + sums_, op::DataType::kFloat32, cols, 1};
      primitive_.Run(
          {tile.a.From(row, 0).data, tile.b.From(0, col).data, sums.data, slab + scratchpad_});
      tile.WriteAll(sums.From(tile.rows.first - row, tile.cols.first - col));
    });
  }

 private:
  MatMulTiles tiles_;
  onednn::Primitive primitive_;
  onednn::Slab slab_;
  int64_t sums_;
  int64_t scratchpad_;
};

// Whether it is row-major or column-major, with gaps at most.
bool IsPlain(const Matrix& matrix, Extent extent) {
  return (matrix.col_stride == 1 && matrix.row_stride >= extent.cols) ||
         (matrix.row_stride == 1 && matrix.col_stride >= extent.rows);
}

dnnl::memory::desc LayoutOf(const Matrix& matrix, Extent extent) {
  return {{extent.rows, extent.cols},
          onednn::TypeOf(matrix.dtype),
          {matrix.row_stride, matrix.col_stride}};
}

}  // namespace

bool SuitsOneDnn(const MatMulTiles& tiles) {
  // It compiles for each shape, which only a product of a millisecond or more repays.
  constexpr double kLeastTerms = 1 << 26;
  constexpr int64_t kLeastLength = 64;
  const auto results = static_cast<double>(tiles.rows() * tiles.cols());
  if (std::min({tiles.rows(), tiles.cols(), tiles.depth()}) < kLeastLength ||
      results * static_cast<double>(tiles.depth()) < kLeastTerms) {
    return false;
  }
  return !onednn::HasOnlyAvx2();
}

std::unique_ptr<BoundKernel> BindOneDnn(MatMulTiles tiles, MathMode math_mode) {
  const Matrix a = tiles.a();
  const Matrix b = tiles.b();
  const int64_t depth = tiles.depth();
  if (a.dtype != b.dtype || !IsPlain(a, {tiles.rows(), depth}) ||
      !IsPlain(b, {depth, tiles.cols()}))
    return nullptr;
  constexpr int64_t kMostLength = 512;
  tiles.Cut({tiles.rows(), kGranule, kMostLength}, {tiles.cols(), 4 * kGranule, kMostLength});
  const auto [rows, cols] = tiles.tile();
  if (!CompiledLoop::IsAllowed()) return nullptr;
  const onednn::Visit visit;
  const dnnl::matmul::primitive_desc description(
      onednn::Engine(), LayoutOf(a, {rows, depth}), LayoutOf(b, {depth, cols}),
      LayoutOf({nullptr, op::DataType::kFloat32, cols, 1}, {rows, cols}),
      onednn::Attributes(math_mode), /*allow_empty=*/true);
  if (!onednn::IsOptimized(description) || onednn::MixesRows(description, depth)) return nullptr;
  return std::make_unique<OneDnnMatMul>(
      std::move(tiles),
      onednn::Primitive(description, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}));
}

}  // namespace opzero::host
