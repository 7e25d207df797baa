// Weight-only quantised matmul, as a task for each block of the output. Weights become floats only
// in registers or a tile at a time, and the order of a sum does not depend on the threads.
#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/host/families/family.h"
#include "backends/host/families/tasks.h"
#include "backends/host/families/weight_loops.h"
#include "backends/host/matrices/product_loops.h"
#include "level0/quantized_families.h"

namespace opzero::host {
namespace {

constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockColumns = 384;
// With few rows the sums have room for more, and the strands are then longer.
constexpr int64_t kStreamedColumns = 4096;

enum class Method : uint8_t {
  kStreamed,    // Few rows, by add_strands.
  kFewRows,     // Few rows, and a tile of weights.
  kTransposed,  // Many rows, a vector lane to each, and a tile of weights.
};

// How much of the weight is taken at once. With x's share, it fits the first-level cache.
struct WeightTile {
  int64_t depth;
  int64_t columns;
};

bool HasRegularColumns(const QuantizedProblem& call) {
  const bool on_bytes = call.bits == 8 || (call.first_code % 2 == 0 && call.weight.column % 2 == 0);
  return call.runs_along_depth() && call.weight.row == 1 && on_bytes && !call.offset.present() &&
         call.depth % kWeightRun == 0 && call.group_size % kWeightRun == 0;
}

Method MethodFor(const QuantizedProblem& call) {
  if (call.rows > kMostUntransposedRows) return Method::kTransposed;
  return HasRegularColumns(call) ? Method::kStreamed : Method::kFewRows;
}

WeightTile TileFor(const QuantizedProblem& call, Method method) {
  if (method == Method::kTransposed) return {call.rows <= 32 ? 192 : 128, 48};
  if (method == Method::kStreamed)
    return {std::max<int64_t>(6144 / call.rows / kWeightRun, 24) * kWeightRun, 16};
  return call.runs_along_depth() ? WeightTile{256, 16} : WeightTile{16, kBlockColumns};
}

struct alignas(kCacheLine) Memory {
  using Block = std::array<float, StrideFor(kBlockRows) * StrideFor(kBlockColumns)>;
  // Every tile is smaller than a block of the output.
  Block sums, x, untransposed, weights, scales, offsets;
};

class QuantizedMatMul final : public BoundKernel {
 public:
  explicit QuantizedMatMul(const op::KernelCall& call)
      : call_(QuantizedProblem::Of(call)),
        method_(MethodFor(call_)),
        tile_(TileFor(call_, method_)),
        along_depth_(call_.runs_along_depth()),
        row_blocks_(DivideUp(call_.rows, kBlockRows)),
        block_rows_(RoundUp(DivideUp(call_.rows, row_blocks_), kGranule)) {
    constexpr double kProductsPerMove = 2;
    shares_ = SharesFor(static_cast<double>(call_.rows * call_.columns) *
                        static_cast<double>(call_.depth) / kProductsPerMove);
    // Blocks of one size, as many for each thread.
    int64_t column_blocks =
        DivideUp(call_.columns, method_ == Method::kStreamed ? kStreamedColumns : kBlockColumns);
    while (row_blocks_ * column_blocks % shares_ != 0) ++column_blocks;
    block_columns_ = RoundUp(DivideUp(call_.columns, column_blocks), kGranule);
  }

  void Run(const KernelArguments& arguments) const override {
    const int64_t tasks = row_blocks_ * DivideUp(call_.columns, block_columns_);
    RunTasks<Memory>(shares_, tasks, [&](int64_t task, Memory& memory) {
      const int64_t row = task % row_blocks_ * block_rows_;
      const int64_t column = task / row_blocks_ * block_columns_;
      Multiply({arguments.addresses,
                memory,
                {row, std::min(block_rows_, call_.rows - row)},
                {column, std::min(block_columns_, call_.columns - column)}});
    });
  }

 private:
  struct Task {
    Matrix Of(const QuantizedOperand& operand) const {
      return {static_cast<std::byte*>(addresses[operand.slot]), operand.dtype, operand.row,
              operand.column};
    }

    std::span<void* const> addresses;
    Memory& memory;
    Range rows;
    Range columns;
  };

  bool transposed() const { return method_ == Method::kTransposed; }

  void Multiply(const Task& task) const {
    const FloatRows sums = {task.memory.sums.data(),
                            StrideFor(transposed() ? task.rows.count : task.columns.count)};
    if (method_ == Method::kStreamed) StartStrands(task);
    sums.Clear(transposed() ? task.columns.count : task.rows.count);
    for (int64_t k = 0; k < call_.depth; k += tile_.depth) {
      const Range depth = {k, std::min(tile_.depth, call_.depth - k)};
      const FloatRows x = LoadX(task, depth);
      if (method_ == Method::kStreamed) {
        AddStrands(task, sums, x, depth);
        continue;
      }
      for (int64_t at = 0; at < task.columns.count; at += tile_.columns) {
        AddTile(task, transposed() ? sums.From(at, 0) : sums.From(0, at), x, depth,
                {task.columns.first + at, std::min(tile_.columns, task.columns.count - at)});
      }
    }
    Write(task, sums);
  }

  FloatRows LoadX(const Task& task, Range depth) const {
    const int64_t rows = task.rows.count;
    const FloatRows x = {task.memory.untransposed.data(), StrideFor(depth.count)};
    LoadPadded(x, task.Of(call_.x).From(task.rows.first, depth.first), {rows, depth.count});
    if (!transposed()) return x;
    const int64_t lanes = RoundUp(rows, kGranule);
    const FloatRows turned = {task.memory.x.data(), StrideFor(lanes)};
    x.From(rows, 0).Clear(lanes - rows);
    TransposeRows(turned, x, {lanes, depth.count});
    return turned;
  }

  Scaling LoadScaling(const Task& task, Range depth, Range columns, int64_t first_line = 0) const {
    const int64_t first = depth.first / call_.group_size;
    const int64_t groups = DivideUp(depth.first + depth.count, call_.group_size) - first;
    const auto load = [&](const QuantizedOperand& operand, Memory::Block& memory) -> FloatRows {
      if (!operand.present()) return {};
      const Matrix from = task.Of(operand).From(first, columns.first);
      const FloatRows tile = {memory.data(), along_depth_ ? groups : StrideFor(columns.count)};
      if (along_depth_) {
        LoadPadded(tile.From(first_line, 0), from.Transposed(), {columns.count, groups});
      } else {
        LoadPadded(tile, from, {groups, columns.count});
      }
      return tile;
    };
    return {load(call_.scale, task.memory.scales),
            load(call_.offset, task.memory.offsets),
            {(first + 1) * call_.group_size - depth.first, call_.group_size}};
  }

  Codes CodesOf(const Task& task, Range depth, Range columns) const {
    const QuantizedOperand& weight = call_.weight;
    return {.bytes = static_cast<const uint8_t*>(task.addresses[weight.slot]),
            .bits = call_.bits,
            .first = call_.first_code + depth.first * weight.row + columns.first * weight.column,
            .line_stride = along_depth_ ? weight.column : weight.row,
            .step = along_depth_ ? weight.row : weight.column};
  }

  // Their first weights and scales come from memory while x is made ready.
  void StartStrands(const Task& task) const {
    constexpr int64_t kBytes = 512;
    const int64_t length = DivideUp(task.columns.count, kStrands);
    for (int64_t from = 0; from < task.columns.count; from += length) {
      const Codes codes = CodesOf(task, {}, {task.columns.first + from, 1});
      const std::byte* scales = task.Of(call_.scale).From(0, task.columns.first + from).data;
      for (int64_t at = 0; at < kBytes; at += kCacheLine) {
        __builtin_prefetch(codes.bytes + codes.first * codes.bits / 8 + at, 0, 2);
        __builtin_prefetch(scales + at, 0, 2);
      }
    }
  }

  // A tile has its columns in each strand.
  void AddStrands(const Task& task, const FloatRows& sums, const FloatRows& x, Range depth) const {
    const bool is_dealt = call_.bits == 4 && call_.x.dtype == op::DataType::kFloat16 &&
                          weights_.deal(x, task.rows.count, depth.count);
    const int64_t length = DivideUp(task.columns.count, kStrands);
    for (int64_t at = 0; at < length; at += tile_.columns) {
      const int64_t count = std::min(tile_.columns, length - at);
      Scaling scaling = {};
      for (int64_t strand = 0, from = at; strand < kStrands && from < task.columns.count;
           ++strand, from += length) {
        scaling = LoadScaling(
            task, depth, {task.columns.first + from, std::min(count, task.columns.count - from)},
            strand * count);
      }
      weights_.add_strands({.sums = sums.From(0, at),
                            .x = x,
                            .is_dealt = is_dealt,
                            .codes = CodesOf(task, depth, {task.columns.first + at, count}),
                            .scaling = scaling,
                            .rows = task.rows.count,
                            .depth = depth.count,
                            .count = count,
                            .strand_length = length,
                            .last_column = task.columns.count - 1 - at});
    }
  }

  void AddTile(const Task& task, const FloatRows& sums, const FloatRows& x, Range depth,
               Range columns) const {
    const Codes codes = CodesOf(task, depth, columns);
    const Scaling scaling = LoadScaling(task, depth, columns);
    const int64_t rows = task.rows.count;
    const int64_t lines = along_depth_ ? columns.count : depth.count;
    const int64_t length = along_depth_ ? depth.count : columns.count;
    const FloatRows tile = {task.memory.weights.data(), StrideFor(length)};
    if (HasRegularColumns(call_)) {
      weights_.unpack_regular(tile, codes, scaling, lines, length);
    } else {
      weights_.unpack(tile, codes, lines, length);
      (along_depth_ ? weights_.scale_columns : weights_.scale_rows)(tile, scaling, lines, length);
    }
    if (transposed()) {
      AddCachedProduct(sums, along_depth_ ? Factors::RowsOf(tile) : Factors::ColumnsOf(tile), x,
                       {columns.count, rows}, depth.count);
    } else if (along_depth_) {
      AddCachedDots(sums, x, tile, {rows, columns.count}, depth.count);
    } else {
      AddCachedProduct(sums, Factors::RowsOf(x), tile, {rows, columns.count}, depth.count);
    }
  }

  void Write(const Task& task, FloatRows sums) const {
    const auto [first, columns] = task.columns;
    if (transposed()) {
      const FloatRows turned = {task.memory.untransposed.data(), StrideFor(columns)};
      TransposeRows(turned, sums, {columns, task.rows.count});
      sums = turned;
    }
    const Extent extent = {task.rows.count, columns};
    if (call_.bias.present()) {
      const FloatRows bias = {task.memory.offsets.data(), 0};
      LoadMatrix(bias, task.Of(call_.bias).From(0, first), {1, columns});
      AddMatrix(sums, bias, extent);
    }
    StoreMatrix(task.Of(call_.out).From(task.rows.first, first), sums, extent);
  }

  QuantizedProblem call_;
  WeightLoops weights_ = FindWeightLoops();
  Method method_;
  WeightTile tile_;
  bool along_depth_;
  int64_t row_blocks_;
  int64_t block_rows_;
  int64_t block_columns_ = 0;
  int shares_ = 1;
};

[[maybe_unused]] const bool kQuantizedMatMulRegistered =
    RegisterFamily(QuantizedMatMulCall::kName, BindAs<QuantizedMatMul>);

}  // namespace
}  // namespace opzero::host
