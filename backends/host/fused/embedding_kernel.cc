#include "backends/host/fused/embedding_kernel.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/host/fused/tiling.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

// Its program loads an index, gathers and stores.
class EmbeddingKernel final : public BoundKernel {
 public:
  EmbeddingKernel(const Program& program, const Geometry& geometry)
      : indices_(OperandOf(program.instructions[0], geometry)),
        table_(OperandOf(program.instructions[1], geometry)),
        out_(OperandOf(program.instructions[2], geometry)),
        gather_(geometry.accesses[table_.slot].gather),
        rows_(geometry.extents[0]),
        row_bytes_(geometry.extents[1] * out_.size),
        shares_(SharesFor(static_cast<double>(rows_) * static_cast<double>(row_bytes_) / 2)),
        streams_(IsWorthStreaming(static_cast<double>(rows_) * static_cast<double>(row_bytes_)) &&
                 row_bytes_ >= kLongRow),
        copy_(FindLoop({op::Primitive::kCast,
                        program.instructions[1].dtype,
                        {program.instructions[1].dtype}})) {}

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) { RunRows(arguments, ShareOf(rows_, share, shares_)); });
  }

 private:
  // In bytes. Streaming shorter ones would write too many lines in part.
  static constexpr int64_t kLongRow = 4 * kCacheLine;

  struct Operand {
    std::byte* Row(const KernelArguments& arguments, int64_t row, int64_t more = 0) const {
      return static_cast<std::byte*>(arguments.addresses[slot]) +
             (offset + row * row_stride + more) * size;
    }

    int32_t slot;
    int32_t size;
    int64_t offset;
    int64_t row_stride;
  };

  static Operand OperandOf(const Instruction& step, const Geometry& geometry) {
    const Access& access = geometry.accesses[step.slot];
    return {step.slot, op::SizeOf(step.dtype), access.offset, access.strides[0]};
  }

  // Null if its index is out of range.
  const std::byte* SourceOf(const KernelArguments& arguments, int64_t row) const {
    const std::byte* at = indices_.Row(arguments, row);
    int64_t index = indices_.size == 4 ? *reinterpret_cast<const int32_t*>(at)
                                       : *reinterpret_cast<const int64_t*>(at);
    if (index < 0 && gather_.wraps) index += gather_.length;
    return index < 0 || index >= gather_.length
               ? nullptr
               : table_.Row(arguments, row, index * gather_.stride);
  }

  void RunRows(const KernelArguments& arguments, Range rows) const {
    const int64_t rows_ahead = DivideUp(2048, row_bytes_);
    const int64_t end = rows.first + rows.count;
    for (int64_t row = rows.first; row < end; ++row) {
      std::byte* to = out_.Row(arguments, row);
      const std::byte* from = SourceOf(arguments, row);
      const std::byte* later = SourceOf(arguments, std::min(row + rows_ahead, end - 1));
      if (from == nullptr) {
        std::memset(to, 0, row_bytes_);
        if (gather_.fault != 0)
          std::atomic_ref(*arguments.fault).store(gather_.fault, std::memory_order_relaxed);
      } else if (streams_) {
        const int64_t advance = kGranule * out_.size;
        copy_.Run({.out = to,
                   .in = {{{from, advance}}},
                   .ahead = {later != nullptr ? later : from, advance},
                   .stream = true},
                  row_bytes_ / out_.size);
      } else {
        // The processor finds the rest of a row by itself.
        for (int64_t at = 0; later != nullptr && at < std::min(row_bytes_, kLongRow);
             at += kCacheLine)
          __builtin_prefetch(later + at, 0, 2);
        std::memcpy(to, from, row_bytes_);
      }
    }
    if (streams_) FinishStreaming();
  }

  Operand indices_;
  Operand table_;
  Operand out_;
  Access::Gather gather_;
  int64_t rows_;
  int64_t row_bytes_;
  int shares_;
  bool streams_;
  Loop copy_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindEmbedding(const Program& program, const Geometry& geometry) {
  const std::vector<Instruction>& steps = program.instructions;
  if (steps.size() != 3 || steps[0].opcode != Opcode::kLoad || steps[0].aliased ||
      steps[1].opcode != Opcode::kGather || geometry.extents.size() != 2 ||
      geometry.reduced_axes != 0 || std::ranges::any_of(geometry.accesses, IsPadded)) {
    return nullptr;
  }
  const auto along_row = [&](int step) { return geometry.accesses[steps[step].slot].strides[1]; };
  if (steps[2].opcode != Opcode::kStore || along_row(0) != 0 || along_row(1) != 1 ||
      along_row(2) != 1 || geometry.extents[1] * op::SizeOf(steps[1].dtype) < kCacheLine) {
    return nullptr;
  }
  return std::make_unique<EmbeddingKernel>(program, geometry);
}

}  // namespace opzero::host
