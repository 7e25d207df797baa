// Grouped matmul, as a task for each tile of a group's output. int8 is multiplied as float32, a
// depth at a time that is too short for any sum to be rounded.
#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>

#include "backends/host/families/family.h"
#include "backends/host/families/tasks.h"
#include "backends/host/families/weight_loops.h"
#include "backends/host/matrices/panels.h"
#include "backends/host/matrices/product_loops.h"
#include "level0/grouped_families.h"

namespace opzero::host {
namespace {

constexpr Extent kGroupTile = {264, 576};
constexpr int64_t kMostScaledRows = 8;
constexpr int64_t kMostDottedRows = 16;
// Products of int8 reach 2^14, and float32 holds every integer up to 2^24.
constexpr int64_t kExactDepth = 1024;

// How a tile's sums are made, and from how much of the weight at a time.
struct GroupMethod {
  void (*add)(const ProductBlock& block);  // Null for panels.
  Extent block;
};

constexpr GroupMethod kOnPanels = {nullptr, {384, 4 * kGranule}};

// Few rows read the weight as it lies. Unpacked int8 has to stay in the cache.
GroupMethod GroupMethodFor(int64_t rows, const GroupedOperand& weight) {
  const bool unpacks = weight.dtype == op::DataType::kInt8;
  if (rows <= kMostDottedRows && weight.row == 1) {
    return {AddDotProducts,
            unpacks ? Extent{kExactDepth, kGranule} : Extent{4096, kGroupTile.cols}};
  }
  if (rows <= kMostScaledRows && weight.column == 1) {
    return {AddScaledRows, {unpacks ? 32 : 512, kGroupTile.cols}};
  }
  return kOnPanels;
}

struct alignas(kCacheLine) GroupMemory {
  using WeightBlock = std::array<float, kOnPanels.block.rows * StrideFor(kOnPanels.block.cols)>;

  std::array<float, kGroupTile.rows * StrideFor(kGroupTile.cols)> sums;
  std::array<float, kGroupTile.rows * StrideFor(kOnPanels.block.rows)> x;
  WeightBlock unpacked, panels;
};

// The groups of one launch.
class GroupList {
 public:
  GroupList(const GroupedProblem& call, std::span<void* const> addresses)
      : call_(call), addresses_(addresses) {}

  // The group after the last is what remains.
  int64_t Start(int64_t group) const {
    if (group == 0) return 0;
    return call_.ends.present() ? Entry(call_.ends, group - 1) : call_.rows / call_.groups * group;
  }
  int64_t End(int64_t group) const {
    return group == call_.groups ? call_.length() : Start(group + 1);
  }
  int64_t Expert(int64_t group) const {
    return call_.experts.present() ? Entry(call_.experts, group) : group;
  }

  bool IsValid() const {
    for (int64_t group = 0; group < call_.groups; ++group) {
      if (End(group) < Start(group) || End(group) > call_.length()) return false;
      if (!call_.experts.present() || End(group) == Start(group)) continue;
      if (Expert(group) < 0 || Expert(group) >= call_.matrices) return false;
    }
    return true;
  }

 private:
  int64_t Entry(const GroupedOperand& list, int64_t group) const {
    return static_cast<const int64_t*>(addresses_[list.slot])[group * list.column];
  }

  const GroupedProblem& call_;
  std::span<void* const> addresses_;
};

class GroupedMatMul final : public BoundKernel {
 public:
  explicit GroupedMatMul(const op::KernelCall& call)
      : call_(GroupedProblem::Of(call)), row_tiles_(DivideUp(call_.rows, kGroupTile.rows)) {
    constexpr double kProductsPerMove = 2;
    shares_ = SharesFor(static_cast<double>(call_.rows) * static_cast<double>(call_.columns) *
                        static_cast<double>(call_.depth) / kProductsPerMove);
    // Every thread has work even if one group has all the rows.
    const int64_t column_tiles =
        std::max(DivideUp(call_.columns, kGroupTile.cols), DivideUp(shares_, row_tiles_));
    tile_columns_ = RoundUp(DivideUp(call_.columns, column_tiles), kSumsColumnUnit);
    for (size_t row = 0; row < x_rows_.size(); ++row) {
      x_rows_[row] = static_cast<int64_t>(row) * StrideFor(kOnPanels.block.rows);
    }
  }

  void Run(const KernelArguments& arguments) const override {
    const GroupList groups(call_, arguments.addresses);
    const bool is_valid = groups.IsValid();
    if (!is_valid) ReportFault(arguments, call_.fault);
    const int64_t seats = call_.along_depth ? call_.groups * row_tiles_ : call_.groups + row_tiles_;
    const int64_t tasks = seats * DivideUp(call_.columns, tile_columns_);
    RunTasks<GroupMemory>(shares_, tasks, [&](int64_t task, GroupMemory& memory) {
      const GroupList* list = is_valid ? &groups : nullptr;
      const Piece piece =
          call_.along_depth ? PieceOfDepth(list, task % seats) : PieceOfRows(list, task % seats);
      if (piece.rows.count <= 0) return;
      const int64_t column = task / seats * tile_columns_;
      const auto matrix = [&](const GroupedOperand& operand) -> Matrix {
        return {static_cast<std::byte*>(arguments.addresses[operand.slot]) +
                    piece.matrix * operand.matrix * op::SizeOf(operand.dtype),
                operand.dtype, operand.row, operand.column};
      };
      Multiply({.x = matrix(call_.x).From(piece.rows.first, piece.depth.first),
                .weight = matrix(call_.weight).From(piece.depth.first, column),
                .out = matrix(call_.out).From(piece.rows.first, column),
                .extent = {piece.rows.count, std::min(tile_columns_, call_.columns - column)},
                .depth = piece.depth.count},
               memory);
    });
  }

 private:
  // With no depth, it is filled with zeros.
  struct Piece {
    Range rows;
    Range depth = {};
    int64_t matrix = 0;  // Of whichever operand is a stack.
  };

  struct Tile {
    Matrix x, weight, out;
    Extent extent;
    int64_t depth;
  };

  static Range TileOfRows(int64_t start, int64_t end, int64_t tile) {
    const int64_t first = start + tile * kGroupTile.rows;
    return {first, std::min(kGroupTile.rows, end - first)};
  }

  // `groups` is null if they are bad. Each has a spare seat, for the tile that it leaves part full.
  Piece PieceOfRows(const GroupList* groups, int64_t seat) const {
    if (groups == nullptr) return {TileOfRows(0, call_.rows, seat)};
    const auto first_seat = [&](int64_t group) {
      return groups->Start(group) / kGroupTile.rows + group;
    };
    const auto all = std::views::iota(int64_t{0}, call_.groups + 1);
    const int64_t group = std::ranges::upper_bound(all, seat, {}, first_seat) - all.begin() - 1;
    const Range rows =
        TileOfRows(groups->Start(group), groups->End(group), seat - first_seat(group));
    if (group == call_.groups) return {rows};
    return {rows, {0, call_.depth}, groups->Expert(group)};
  }

  Piece PieceOfDepth(const GroupList* groups, int64_t seat) const {
    const int64_t group = seat / row_tiles_;
    const Range rows = TileOfRows(0, call_.rows, seat % row_tiles_);
    if (groups == nullptr) return {rows, {}, group};
    return {rows, {groups->Start(group), groups->End(group) - groups->Start(group)}, group};
  }

  void Multiply(const Tile& tile, GroupMemory& memory) const {
    const auto [rows, columns] = tile.extent;
    const GroupMethod method = GroupMethodFor(rows, call_.weight);
    const bool is_exact = tile.out.dtype == op::DataType::kInt32;
    const FloatRows sums = {memory.sums.data(), StrideFor(RoundUp(columns, kSumsColumnUnit))};
    const int64_t span = is_exact ? kExactDepth / method.block.rows * method.block.rows : INT64_MAX;
    int64_t done = 0;
    do {
      const int64_t end = done + std::min(span, tile.depth - done);
      sums.Clear(rows);
      for (int64_t k = done; k < end; k += method.block.rows) {
        AddBlocks(tile, method, {k, std::min(method.block.rows, end - k)}, sums, memory);
      }
      if (is_exact) {
        AddIntegers(tile, sums, done == 0);
      } else {
        StoreMatrix(tile.out, sums, tile.extent);
      }
      done = end;
    } while (done < tile.depth);
  }

  void AddBlocks(const Tile& tile, const GroupMethod& method, Range depth, FloatRows sums,
                 GroupMemory& memory) const {
    const auto [rows, columns] = tile.extent;
    const FloatRows x = {memory.x.data(), StrideFor(method.block.rows)};
    const Matrix x_block = tile.x.From(0, depth.first);
    if (x_block.dtype == op::DataType::kInt8) {
      Unpack(x, x_block, {rows, depth.count});
    } else if (method.add != nullptr) {
      LoadPadded(x, x_block, {rows, depth.count});
    } else {
      LoadMatrix(x, x_block, {rows, depth.count});
    }
    for (int64_t column = 0; column < columns; column += method.block.cols) {
      const Extent block = {depth.count, std::min(method.block.cols, columns - column)};
      const Matrix weight = AsFloats(tile.weight.From(depth.first, column), block, memory);
      if (method.add != nullptr) {
        method.add({sums.From(0, column), x, weight, {rows, block.cols}, depth.count});
        continue;
      }
      const DepthRun run = {0, depth.count};
      AddPanelProduct({.sums = sums.From(0, column),
                       .fresh = false,
                       .a = x.data,
                       .rows = std::span(x_rows_).first(rows),
                       .runs = {&run, 1},
                       .b = PackPanels(memory.panels.data(), weight, block),
                       .panels = DivideUp(block.cols, kGranule),
                       .upcoming = BlockAfter(tile, depth, column + block.cols)});
    }
  }

  // Of a tile on panels.
  static Stretches BlockAfter(const Tile& tile, Range depth, int64_t next_column) {
    const bool wraps = next_column == tile.extent.cols;
    const int64_t k = wraps ? depth.first + depth.count : depth.first;
    const int64_t column = wraps ? 0 : next_column;
    if (k == tile.depth) return {};
    return Stretches::Of(tile.weight.From(k, column),
                         {std::min(kOnPanels.block.rows, tile.depth - k),
                          std::min(kOnPanels.block.cols, tile.extent.cols - column)});
  }

  Matrix AsFloats(const Matrix& weight, Extent block, GroupMemory& memory) const {
    if (weight.dtype != op::DataType::kInt8) return weight;
    const bool by_columns = weight.row_stride == 1;
    const Extent lines = by_columns ? Extent{block.cols, block.rows} : block;
    const FloatRows floats = {memory.unpacked.data(), StrideFor(lines.cols)};
    Unpack(floats, by_columns ? weight.Transposed() : weight, lines);
    return by_columns ? floats.AsMatrix().Transposed() : floats.AsMatrix();
  }

  void Unpack(FloatRows to, const Matrix& from, Extent extent) const {
    loops_.unpack(to,
                  {.bytes = reinterpret_cast<const uint8_t*>(from.data),
                   .bits = 8,
                   .first = 0,
                   .line_stride = from.row_stride,
                   .step = from.col_stride},
                  extent.rows, extent.cols);
  }

  static void AddIntegers(const Tile& tile, FloatRows sums, bool fresh) {
    const auto [rows, columns] = tile.extent;
    const int64_t step = tile.out.col_stride;
    for (int64_t row = 0; row < rows; ++row) {
      auto* out = reinterpret_cast<uint32_t*>(tile.out.From(row, 0).data);
      for (int64_t column = 0; column < columns; ++column) {
        const auto sum = static_cast<uint32_t>(static_cast<int32_t>(sums[row][column]));
        out[column * step] = fresh ? sum : out[column * step] + sum;
      }
    }
  }

  GroupedProblem call_;
  WeightLoops loops_ = FindWeightLoops();
  int64_t row_tiles_;
  int64_t tile_columns_ = 0;
  int shares_ = 1;
  std::array<int64_t, kGroupTile.rows> x_rows_ = {};  // Where each starts, for panels.
};

[[maybe_unused]] const bool kGroupedMatMulRegistered =
    RegisterFamily(GroupedMatMulCall::kName, BindAs<GroupedMatMul>);

}  // namespace
}  // namespace opzero::host
