// Large products of one dtype go to oneDNN. The rest go to loops that need no compiling for each
// shape, and no copy of 16-bit weights.
#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include "backends/host/libraries/family.h"
#include "backends/host/libraries/onednn.h"
#include "backends/host/libraries/product.h"
#include "backends/host/libraries/product_loops.h"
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

Method MethodFor(const Product& product) {
  if (product.rows() <= kFewRows) {
    if (product.b().row_stride == 1) return {AddDotProducts, 1, {kFewRows, 512}, 4096};
    if (product.b().col_stride == 1) return {AddScaledRows, 1, {kFewRows, 2048}, 512};
  }
  return {AddPanelProducts, kPanelRows, {44 * kPanelRows, 384}, kPanelDepth};
}

class LoopMatMul final : public BoundKernel {
 public:
  explicit LoopMatMul(Product product)
      : product_(std::move(product)), method_(MethodFor(product_)) {
    product_.Cut({product_.rows(), method_.row_unit, method_.most.rows},
                 {product_.cols(), kPanelCols, method_.most.cols});
  }

  void Run(const KernelArguments& arguments) const override {
    product_.Run(arguments, [this](const Product::Tile& tile) { return Multiply(tile); });
  }

 private:
  Matrix Multiply(const Product::Tile& tile) const {
    const Extent extent = {tile.rows.count, tile.cols.count};
    const int64_t rows = RoundUp(extent.rows, method_.row_unit);
    // An odd number of cache lines spreads a column over the cache's sets.
    const int64_t stride = RoundUp(extent.cols, kPanelCols) + kGranule;
    auto* scratch = reinterpret_cast<float*>(
        Scratch(rows * (stride + method_.depth) * static_cast<int64_t>(sizeof(float))));
    const FloatRows sums = {scratch, stride};
    const FloatRows a = {sums[rows], method_.depth};
    std::fill(sums[0], sums[rows], 0.0F);
    std::fill(a[extent.rows], a[rows], 0.0F);

    for (int64_t k = 0; k < product_.depth(); k += method_.depth) {
      const int64_t depth = std::min(method_.depth, product_.depth() - k);
      LoadMatrix(a, tile.a.From(tile.rows.first, k), {extent.rows, depth});
      for (int64_t row = 0; row < extent.rows && depth % kGranule != 0; ++row) {
        std::fill(a[row] + depth, a[row] + RoundUp(depth, kGranule), 0.0F);
      }
      method_.add({sums, a, tile.b.From(k, tile.cols.first), extent, depth});
    }
    return sums.AsMatrix();
  }

  Product product_;
  Method method_;
};

// One primitive serves all tiles: the last along an axis is moved back to lie within it.
class OneDnnMatMul final : public BoundKernel {
 public:
  OneDnnMatMul(Product product, onednn::Primitive primitive)
      : product_(std::move(product)),
        primitive_(std::move(primitive)),
        sums_(slab_.Reserve(product_.tile().rows * product_.tile().cols *
                            static_cast<int64_t>(sizeof(float)))),
        scratchpad_(slab_.Reserve(primitive_.scratchpad_size())) {}

  uint64_t workspace_size() const override { return product_.shares() * slab_.size(); }

  void Run(const KernelArguments& arguments) const override {
    product_.Run(arguments, [&](const Product::Tile& tile) {
      const auto [rows, cols] = product_.tile();
      const int64_t row = std::min(tile.rows.first, product_.rows() - rows);
      const int64_t col = std::min(tile.cols.first, product_.cols() - cols);
      std::byte* slab = slab_.Of(tile.share, arguments);
      const Matrix sums = {slab + sums_, op::DataType::kFloat32, cols, 1};
      primitive_.Run(
          {tile.a.From(row, 0).data, tile.b.From(0, col).data, sums.data, slab + scratchpad_});
      return sums.From(tile.rows.first - row, tile.cols.first - col);
    });
  }

 private:
  Product product_;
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

bool SuitsOneDnn(const Product& product) {
  // It compiles for each shape, which only a product of a few milliseconds repays.
  constexpr double kLeastTerms = 1 << 26;
  constexpr int64_t kLeastLength = 64;
  const int64_t m = product.rows();
  const int64_t n = product.cols();
  const int64_t k = product.depth();
  return product.a().dtype == product.b().dtype && std::min({m, n, k}) >= kLeastLength &&
         static_cast<double>(m * n) * static_cast<double>(k) >= kLeastTerms &&
         IsPlain(product.a(), {m, k}) && IsPlain(product.b(), {k, n});
}

// Null if oneDNN has no good kernel.
std::unique_ptr<BoundKernel> BindOneDnn(Product product, MathMode math_mode) {
  constexpr int64_t kMostLength = 512;
  product.Cut({product.rows(), kGranule, kMostLength}, {product.cols(), kPanelCols, kMostLength});
  const auto [rows, cols] = product.tile();
  const auto layout = [](const Matrix& matrix, Extent extent) {
    return dnnl::memory::desc({extent.rows, extent.cols}, onednn::TypeOf(matrix.dtype),
                              {matrix.row_stride, matrix.col_stride});
  };
  const onednn::OneThread one_thread;
  const dnnl::matmul::primitive_desc description(
      onednn::Engine(), layout(product.a(), {rows, product.depth()}),
      layout(product.b(), {product.depth(), cols}),
      layout({nullptr, op::DataType::kFloat32, cols, 1}, {rows, cols}),
      onednn::Attributes(math_mode), /*allow_empty=*/true);
  if (!onednn::IsOptimized(description)) return nullptr;
  return std::make_unique<OneDnnMatMul>(
      std::move(product),
      onednn::Primitive(description, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}));
}

std::unique_ptr<BoundKernel> BindMatMul(const op::KernelCall& call) {
  Product product(call);
  if (SuitsOneDnn(product)) {
    if (auto kernel = BindOneDnn(product, MatMulCall::Of(call).math_mode)) return kernel;
  }
  return std::make_unique<LoopMatMul>(std::move(product));
}

[[maybe_unused]] const bool kRegistered = RegisterLibraryFamily<BindMatMul>(MatMulCall::kName);

}  // namespace
}  // namespace opzero::host
