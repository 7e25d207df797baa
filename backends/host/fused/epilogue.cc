#include "backends/host/fused/epilogue.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "backends/host/fused/interpreter.h"
#include "backends/host/fused/routines.h"

namespace opzero::host {
namespace {

constexpr int64_t kLargestBlock = 4096;
constexpr size_t kMostMatrices = kMaxEpilogueInputs + 2;
constexpr int64_t kWalkBytes = RoundUp(kMostMatrices * sizeof(Walk), kCacheLine);

// With a cast wherever an operand is not float32, and its accesses numbered as Write's matrices.
Program WithOperandTypes(const LibraryCall& call) {
  Program program = {.scalar_count = call.epilogue.scalar_count};
  const auto add = [&](const Instruction& instruction) {
    program.instructions.push_back(instruction);
    return static_cast<int32_t>(program.instructions.size() - 1);
  };
  const auto cast = [&](int32_t value, op::DataType dtype) {
    if (program.instructions[value].dtype == dtype) return value;
    return add({.opcode = Opcode::kApply,
                .dtype = dtype,
                .level = Level::kElement,
                .args = {value, kNoValue, kNoValue}});
  };
  std::vector<int32_t> images;
  for (Instruction instruction : call.epilogue.instructions) {
    const op::DataType dtype = instruction.dtype;
    for (int32_t& arg : instruction.args) {
      if (arg != kNoValue) arg = images[arg];
    }
    if (instruction.opcode == Opcode::kLoad || instruction.opcode == Opcode::kStore) {
      if (!images.empty()) instruction.dtype = OperandAt(call, instruction.slot).dtype;
      instruction.slot = program.access_count++;
    }
    if (instruction.opcode == Opcode::kStore) {
      instruction.args[0] = cast(instruction.args[0], instruction.dtype);
      add(instruction);
    } else {
      images.push_back(cast(add(instruction), dtype));
    }
  }
  return program;
}

// Those that repeat along the output's fastest axis. The walks are as Write's matrices.
void MarkRepeatingInputs(const LibraryCall& call, std::span<Walk> walks) {
  const op::Strides strides = SteppedStrides(call.outputs[0]);
  const auto distance = [](int64_t stride) { return stride == 0 ? INT64_MAX : std::abs(stride); };
  const auto axis =
      static_cast<int>(std::ranges::min_element(strides, {}, distance) - strides.begin());
  const std::span inputs = std::span(call.inputs).last(walks.size() - 2);
  for (size_t i = 0; i < inputs.size(); ++i)
    walks[1 + i].repeats = SteppedStrides(inputs[i])[axis] == 0;
}

// Calls `visit(row, col, part)` for blocks of up to `size` elements. None is narrower than a
// granule, unless the whole is.
void ForEachBlock(Extent extent, int64_t size, const auto& visit) {
  if (extent.rows * extent.cols <= size) return visit(0, 0, extent);
  // Enough rows to transpose whole cache lines.
  const int64_t most = std::min(extent.cols, size / std::min(extent.rows, kGranule));
  const int64_t rows = size / most;
  for (int64_t row = 0; row < extent.rows; row += rows) {
    for (int64_t col = 0, cols = 0; col < extent.cols; col += cols) {
      const int64_t left = extent.cols - col;
      cols = left <= most ? left : left < most + kGranule ? most - kGranule : most;
      visit(row, col, Extent{std::min(rows, extent.rows - row), cols});
    }
  }
}

void StoreSums(const Matrix& out, const Matrix& sums, Extent extent) {
  if (sums.col_stride == 1) {
    StoreMatrix(out, {reinterpret_cast<float*>(sums.data), sums.row_stride}, extent);
    return;
  }
  if (out.dtype == op::DataType::kFloat32 && out.col_stride == 1) {
    LoadMatrix({reinterpret_cast<float*>(out.data), out.row_stride}, sums, extent);
    return;
  }
  auto* block = reinterpret_cast<float*>(Scratch(kLargestBlock * sizeof(float)));
  ForEachBlock(extent, kLargestBlock, [&](int64_t row, int64_t col, Extent part) {
    LoadMatrix({block, part.cols}, sums.From(row, col), part);
    StoreMatrix(out.From(row, col), {block, part.cols}, part);
  });
}

}  // namespace

// Its tilings' walks lack their strides, which differ from tile to tile.
struct Epilogue::Scheduled {
  // False if the system forbids the tier.
  bool Make(const LibraryCall& call, const Program& program, Tier tier) {
    schedule = MakeSchedule(MergeInstructions(program), /*reduce_passes=*/0, tier, /*keep=*/false);
    // The registers are to stay in the first-level cache.
    const int32_t busy = schedule.busy_bytes;
    block_size = kLargestBlock / (busy <= 4 ? 1 : busy <= 12 ? 2 : 4);
    general = {.rank = 2, .pitch = block_size + kCacheLine};
    for (const Use& use : UsesOf(program)) general.walks.push_back({.rank = 2, .size = use.size});
    by_rows = general;
    MarkRepeatingInputs(call, by_rows.walks);
    return CompileRoutines(schedule, general) && CompileRoutines(schedule, by_rows);
  }

  Schedule schedule;
  int64_t block_size = 0;
  Tiling general;
  Tiling by_rows;  // For long rows along the output's memory.
};

Epilogue::Epilogue(const LibraryCall& call) : scratch_bytes_(kLargestBlock * sizeof(float)) {
  if (!call.has_epilogue()) return;
  const Program program = WithOperandTypes(call);
  auto scheduled = std::make_shared<Scheduled>();
  if (!scheduled->Make(call, program, Tier::kCompiled)) {
    scheduled->Make(call, program, Tier::kInterpreted);
  }
  constexpr int64_t kPage = 4096;
  scratch_bytes_ = RoundUp(
      kWalkBytes + Interpreter::ScratchBytes(scheduled->schedule, scheduled->general), kPage);
  scheduled_ = std::move(scheduled);
}

int Epilogue::cost() const { return scheduled_ != nullptr ? scheduled_->schedule.cost : 0; }

void Epilogue::Write(std::span<const Matrix> matrices, Extent extent,
                     std::span<const op::ScalarBits> scalars) const {
  // Rows are to run along the output's memory.
  const Matrix& out = matrices.back();
  const bool turns =
      extent.rows > 1 && (extent.cols == 1 || std::abs(out.row_stride) < std::abs(out.col_stride));
  if (turns) std::swap(extent.rows, extent.cols);
  const auto turned = [&](const Matrix& matrix) { return turns ? matrix.Transposed() : matrix; };
  const bool in_place = matrices.front().data == out.data;
  if (scheduled_ == nullptr) {
    if (!in_place) StoreSums(turned(out), turned(matrices.front()), extent);
    return;
  }

  const auto& [schedule, block_size, general, by_rows] = *scheduled_;
  bool goes_by_rows = extent.cols >= kGranule;
  for (size_t slot = 0; slot < matrices.size(); ++slot) {
    goes_by_rows &= !by_rows.walks[slot].repeats || turned(matrices[slot]).col_stride == 0;
  }
  const Tiling& tiling = goes_by_rows ? by_rows : general;
  std::byte* scratch = Scratch(scratch_bytes_);
  const std::span walks(reinterpret_cast<Walk*>(scratch), matrices.size());
  std::memcpy(scratch, tiling.walks.data(), walks.size_bytes());
  std::array<void*, kMostMatrices> addresses;
  const KernelArguments arguments = {{.addresses = {addresses.data(), walks.size()}}, scalars};
  Interpreter interpreter(schedule, tiling, walks, arguments, scratch + kWalkBytes);
  interpreter.RunUniformSteps();
  ForEachBlock(extent, block_size, [&](int64_t row, int64_t col, Extent part) {
    for (size_t slot = 0; slot < walks.size(); ++slot) {
      const Matrix matrix = turned(matrices[slot]).From(row, col);
      addresses[slot] = matrix.data;
      walks[slot].strides[kX] = matrix.col_stride;
      walks[slot].strides[kY] = matrix.row_stride;
    }
    interpreter.RunMap({.rows = part.rows, .cols = part.cols});
  });
}

}  // namespace opzero::host
