#include "backends/cuda/libraries/split_product.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backends/cuda/libraries/own_kernel.h"

namespace opzero::cuda::libraries {
namespace {

#include "backends/cuda/libraries/split_product.inc"

constexpr int64_t kTermSize = sizeof(uint16_t);
constexpr int64_t kSumSize = sizeof(float);
constexpr int64_t kScaleSize = sizeof(RowScale);
// Every line of the terms and the sums starts at a multiple of this many elements.
constexpr int64_t kLineMultiple = kFullAlignment / kTermSize;

// `a` is the float32 factor.
bool IsWorthSplitting(const Product& product) {
  // Below these, moving the sums or the terms takes as long as our own kernel's arithmetic.
  constexpr int64_t kLeastDepth = 128;
  constexpr int64_t kLeastColumns = 32;
  // From here the few-rows kernel waits longer for its rows than for the weights.
  constexpr int64_t kLeastRows = 5;
  return product.depth >= kLeastDepth && product.columns >= kLeastColumns &&
         (product.rows >= kLeastRows || !HasFewRows(ContractionOf(product)));
}

// How a product is cut into blocks, and how one lies in the workspace.
struct SplitLayout {
  // Nothing if the limits leave no room for a row.
  static std::optional<SplitLayout> Of(const Product& product, const StagingLimits& limits) {
    SplitLayout layout = {.term_row = RoundUp(product.depth, kLineMultiple),
                          .sums_along_rows = product.out.row == 1};
    const int64_t most_rows = limits.factor_bytes / (layout.TermBytes({1, 1, 1}) + kScaleSize);
    // So many leave room for the columns of a few of the library's tiles.
    constexpr int64_t kRowsPerBlock = 2048;
    if (most_rows == 0) return std::nullopt;
    layout.rows = Cut::Of(product.rows, std::min(most_rows, kRowsPerBlock));
    const int64_t most_columns =
        limits.sum_bytes / layout.SumBytes({1, layout.rows.part, kLineMultiple}) * kLineMultiple;
    if (most_columns == 0) return std::nullopt;
    layout.columns = Cut::Of(product.columns, most_columns);
    const int64_t most_batches = std::min({most_rows / layout.rows.part,
                                           limits.sum_bytes / layout.SumBytes(layout.largest()),
                                           Product::kMostBatchesPerCall});
    layout.batches = Cut::Of(product.batch.back(), most_batches);
    return layout;
  }

  BlockShape largest() const { return {batches.part, rows.part, columns.part}; }

  // They lie as the output does, so that the last kernel's accesses to both coalesce.
  op::Strides SumStrides(const BlockShape& shape) const {
    if (sums_along_rows) {
      const int64_t line = RoundUp(kTerms * shape.rows, kLineMultiple);
      return {shape.columns * line, 1, line};
    }
    const int64_t line = RoundUp(shape.columns, kLineMultiple);
    return {kTerms * shape.rows * line, line, 1};
  }

  int64_t TermBytes(const BlockShape& shape) const {
    return shape.batches * kTerms * shape.rows * term_row * kTermSize;
  }
  int64_t SumBytes(const BlockShape& shape) const {
    return shape.batches * SumStrides(shape)[0] * kSumSize;
  }

  LibraryCall CallFor(const Product& product, const BlockShape& shape) const {
    const MatrixStack& b = product.b;
    const int64_t lines = kTerms * shape.rows;
    return {{{{b.dtype, {shape.batches, lines, product.depth}, {lines * term_row, term_row, 1}},
              {b.dtype,
               {shape.batches, product.depth, shape.columns},
               {b.batch.back(), b.row, b.column}}},
             {{op::DataType::kFloat32, {shape.batches, lines, shape.columns}, SumStrides(shape)}},
             AttributesOf(MatMulCall{.math_mode = MathMode::kExact})}};
  }

  int64_t term_row;
  bool sums_along_rows;
  Cut batches;  // Of the last batch axis.
  Cut rows;
  Cut columns;
};

class SplitProduct final : public BoundKernel {
 public:
  SplitProduct(Product product, const SplitLayout& layout, BlockProducts blocks)
      : product_(std::move(product)),
        call_(ContractionOf(product_)),
        layout_(layout),
        blocks_(std::move(blocks)),
        scales_at_(blocks_.Reserve(layout.batches.part * layout.rows.part * kScaleSize)),
        terms_at_(blocks_.Reserve(layout.TermBytes(layout.largest()))),
        sums_at_(blocks_.Reserve(layout.SumBytes(layout.largest()))),
        split_(Load("SplitRows")),
        join_(Load("JoinTerms")) {}

  uint64_t workspace_size() const override { return blocks_.workspace_size(); }

  int launch_count() const override {
    const int64_t lines = op::NumElements(product_.batch) / product_.batch.back();
    return static_cast<int>(lines * layout_.batches.parts() * layout_.rows.parts() *
                            (1 + 2 * layout_.columns.parts()));
  }

  void Run(const KernelArguments& launch) const override {
    SplitBlock block = {.product = call_.WithAddresses(launch.addresses),
                        .scales = static_cast<RowScale*>(BytesPast(launch.workspace, scales_at_)),
                        .terms = static_cast<uint16_t*>(BytesPast(launch.workspace, terms_at_)),
                        .term_row = layout_.term_row,
                        .sums = static_cast<float*>(BytesPast(launch.workspace, sums_at_))};
    int64_t& first_batch = block.product.first_batch;
    for (; first_batch < op::NumElements(product_.batch); first_batch += block.batches) {
      block.batches = layout_.batches.PartAt(first_batch % product_.batch.back());
      for (int64_t row = 0; row < product_.rows; row += layout_.rows.part) {
        block.first_row = row;
        MultiplyRows(block, launch);
      }
    }
  }

 private:
  DeviceKernel Load(const char* function) const {
    return DeviceKernel::Load(SourceOf("split_product.cuh", function,
                                       WeightTypeName(call_.parameter.b.storage), "SplitBlock"));
  }

  void MultiplyRows(SplitBlock& block, const op::KernelLaunch& launch) const {
    const auto run = [&](const DeviceKernel& kernel, int64_t blocks) {
      kernel.Launch({.blocks_x = static_cast<uint32_t>(blocks), .threads = kBlockThreads}, &block,
                    launch.stream);
    };
    const int64_t rows = layout_.rows.PartAt(block.first_row);
    block.rows = DivisorOf(rows);
    run(split_, block.batches * rows);
    void* weights = BytesPast(block.product.b.address,
                              product_.BytesBefore(block.product.first_batch, product_.b));
    for (int64_t column = 0; column < product_.columns; column += layout_.columns.part) {
      const BlockShape shape = {block.batches, rows, layout_.columns.PartAt(column)};
      const std::array<void*, 3> addresses = {
          block.terms, BytesPast(weights, column * product_.b.column * kTermSize),
          BytesPast(launch.workspace, sums_at_)};
      blocks_.Run(shape, addresses, launch);
      const op::Strides strides = layout_.SumStrides(shape);
      block.first_column = column;
      block.columns = DivisorOf(shape.columns);
      block.sum_batch = strides[0];
      block.sum_row = strides[1];
      block.sum_column = strides[2];
      run(join_, DivideUp(shape.batches * shape.rows * shape.columns, kBlockThreads));
    }
  }

  Product product_;
  ContractionCall call_;
  SplitLayout layout_;
  BlockProducts blocks_;
  int64_t scales_at_;
  int64_t terms_at_;
  int64_t sums_at_;
  DeviceKernel split_;
  DeviceKernel join_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindSplitProduct(Product product, const StagingLimits& limits) {
  constexpr op::DataType kWide = op::DataType::kFloat32;
  if (product.b.dtype == kWide) product.Transpose();
  if (product.a.dtype != kWide || product.b.dtype == kWide || !IsWorthSplitting(product)) {
    return nullptr;
  }
  const std::optional<SplitLayout> layout = SplitLayout::Of(product, limits);
  if (!layout) return nullptr;
  std::optional<BlockProducts> blocks =
      BlockProducts::Bind(layout->batches, layout->rows, layout->columns,
                          [&](const BlockShape& shape) { return layout->CallFor(product, shape); });
  if (!blocks) return nullptr;
  return std::make_unique<SplitProduct>(std::move(product), *layout, *std::move(blocks));
}

}  // namespace opzero::cuda::libraries
