#include "backends/host/libraries/panel_matmul.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/host/libraries/family.h"
#include "backends/host/matrices/panels.h"

namespace opzero::host {
namespace {

static_assert(kPanelWidth == kGranule);

constexpr int64_t kColumnUnit = 2 * kGranule;
constexpr int64_t kWidestTile = 18 * kColumnUnit;

class PanelMatMul final : public BoundKernel {
 public:
  PanelMatMul(MatMulTiles tiles, bool is_packed)
      : tiles_(std::move(tiles)),
        is_packed_(is_packed),
        copies_a_(tiles_.a().dtype != op::DataType::kFloat32 ||
                  (tiles_.a().col_stride != 1 && tiles_.depth() > 1)),
        depths_(tiles_.depth(), kGranule, copies_a_ ? kBlockDepth / 2 : kBlockDepth),
        block_cols_(BlockColumns(depths_.piece() * (copies_a_ ? 2 : 1))) {
    // A copy of a takes half the cache, and has to serve many columns. Otherwise tall tiles let a
    // block serve many rows.
    constexpr int64_t kRowUnit = 6;
    constexpr int64_t kLeastRows = 44 * kRowUnit;
    constexpr int64_t kMostSums = 66 << 10;
    const int64_t cols = copies_a_ ? kWidestTile : block_cols_;
    const int64_t rows = is_packed && !copies_a_
                             ? kCachedSums / cols / kRowUnit * kRowUnit
                             : std::max(kMostSums / cols / kRowUnit * kRowUnit, kLeastRows);
    tiles_.Cut({tiles_.rows(), kRowUnit, rows}, {tiles_.cols(), kColumnUnit, cols});
    a_stride_ = copies_a_ ? StrideFor(depths_.piece()) : tiles_.a().row_stride;
    for (int64_t row = 0; row < tiles_.tile().rows; ++row) rows_.push_back(row * a_stride_);
  }

  void Run(const KernelArguments& arguments) const override {
    tiles_.Run(arguments, [this](const MatMulTiles::Tile& tile) { Multiply(tile); });
  }

 private:
  // A part of b.
  struct Block {
    Range depth;
    Range cols;
  };

  void Multiply(const MatMulTiles::Tile& tile) const {
    const auto [rows, cols] = tiles_.tile();
    const int64_t sums_size = rows * StrideFor(cols);
    const int64_t a_size = copies_a_ ? rows * a_stride_ : 0;
    const int64_t b_size =
        is_packed_ ? 0 : depths_.piece() * RoundUp(std::min(cols, block_cols_), kGranule);
    auto* scratch = reinterpret_cast<float*>(
        tiles_.ScratchForSums((sums_size + a_size + b_size) * int64_t{sizeof(float)}));
    const FloatRows a_copy = {scratch + sums_size, a_stride_};
    float* b_copy = a_copy.data + a_size;
    // Stores to the output then wait for memory while the next sums are made.
    const bool in_output = tile.out.dtype == op::DataType::kFloat32 && tile.out.col_stride == 1 &&
                           tile.cols.count % kGranule == 0;
    const FloatRows sums =
        in_output ? FloatRows{reinterpret_cast<float*>(tile.out.data), tile.out.row_stride}
                  : FloatRows{scratch, StrideFor(cols)};

    const int64_t end = tile.cols.first + tile.cols.count;
    for (int64_t step = 0; step < depths_.count(); ++step) {
      const Range depth = depths_[step];
      const Matrix a = tile.a.From(tile.rows.first, depth.first);
      if (copies_a_) LoadMatrix(a_copy, a, {tile.rows.count, depth.count});
      const DepthRun run = {0, depth.count};
      for (int64_t col = tile.cols.first; col < end; col += block_cols_) {
        const Block block = BlockAt(step, col, end);
        const bool is_last = step + 1 == depths_.count();
        int64_t written = 0;
        const auto write = [&](int64_t done) {
          if (is_last)
            tile.write(sums.AsMatrix(), {written, done - written},
                       {col - tile.cols.first, block.cols.count});
          written = done;
        };
        AddPanelProduct({.sums = sums.From(0, col - tile.cols.first),
                         .fresh = step == 0,
                         .a = copies_a_ ? a_copy.data : reinterpret_cast<const float*>(a.data),
                         .rows = std::span(rows_).first(tile.rows.count),
                         .runs = {&run, 1},
                         .b = is_packed_ ? PanelsOf(tile.b, block)
                                         : PackPanels(b_copy, tile.b.From(depth.first, col),
                                                      {depth.count, block.cols.count}),
                         .panels = DivideUp(block.cols.count, kGranule),
                         .upcoming = StretchesOf(tile.b, BlockAfter(tile, step, col)),
                         .companion = in_output && is_last ? tile.companion : 0},
                        write);
      }
    }
  }

  Block BlockAt(int64_t step, int64_t col, int64_t end) const {
    return {depths_[step], {col, std::min(block_cols_, end - col)}};
  }

  // It has no columns after the last.
  Block BlockAfter(const MatMulTiles::Tile& tile, int64_t step, int64_t col) const {
    const int64_t end = tile.cols.first + tile.cols.count;
    if (col + block_cols_ < end) return BlockAt(step, col + block_cols_, end);
    if (step + 1 < depths_.count()) return BlockAt(step + 1, tile.cols.first, end);
    if (end == tiles_.cols() && tile.rows.first + tile.rows.count < tiles_.rows())
      return BlockAt(0, 0, tiles_.tile().cols);
    return BlockAt(0, end, std::min(end + tile.cols.count, tiles_.cols()));
  }

  Panels PanelsOf(const Matrix& b, const Block& block) const {
    return {reinterpret_cast<const float*>(b.data) + block.cols.first * tiles_.depth() +
                block.depth.first * kGranule,
            tiles_.depth() * kGranule};
  }

  Stretches StretchesOf(const Matrix& b, const Block& block) const {
    if (block.cols.count == 0) return {};
    if (is_packed_) {
      return Stretches::Of(PanelsOf(b, block), DivideUp(block.cols.count, kGranule),
                           block.depth.count);
    }
    return Stretches::Of(b.From(block.depth.first, block.cols.first),
                         {block.depth.count, block.cols.count});
  }

  MatMulTiles tiles_;
  bool is_packed_;
  bool copies_a_;
  Split depths_;
  int64_t block_cols_;
  int64_t a_stride_ = 0;
  std::vector<int64_t> rows_;  // Where each of a tile's starts.
};

std::unique_ptr<BoundKernel> BindPackedMatMul(const LibraryCall& call) {
  // The tiles see a matrix that repeats along the batch, and only pass its address on.
  LibraryCall plain = call;
  op::KernelTensor& b = plain.inputs[1];
  b.shape = op::Shape::Filled(call.outputs[0].shape.size(), 1);
  b.strides = op::Strides::Filled(b.shape.size(), 0);
  return std::make_unique<PanelMatMul>(MatMulTiles(plain), /*is_packed=*/true);
}

[[maybe_unused]] const bool kPanelMatMulRegistered =
    RegisterLibraryFamily<BindPackedMatMul>(PanelMatMulCall::kName);

}  // namespace

int64_t BlockColumns(int64_t depth) {
  constexpr int64_t kWidestLoop = 4 * kGranule;
  return std::min(kBlockDepth / depth * kWidestLoop, kWidestTile);
}

std::unique_ptr<BoundKernel> BindOnPanels(MatMulTiles tiles) {
  return std::make_unique<PanelMatMul>(std::move(tiles), /*is_packed=*/false);
}

}  // namespace opzero::host
