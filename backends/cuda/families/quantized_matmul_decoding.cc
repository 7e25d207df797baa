// The quantised matmul for decoding.
#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/quantized_matmul.h"
#include "backends/cuda/fused/schedule.h"

namespace opzero::cuda {
namespace {

constexpr KernelFunction kDecode = {"quantized_matmul_decoding.cuh", "Decode", "DecodingArguments",
                                    /*resident_blocks=*/2};

int64_t CodesPerChunk(const QuantizedProblem& call) { return kChunkBytes * 8 / call.bits; }

bool HasWholeChunks(const QuantizedProblem& call) {
  const auto is_whole = [&](int64_t codes) { return codes % CodesPerChunk(call) == 0; };
  const int64_t x_row_bytes = call.x.row * static_cast<int64_t>(op::SizeOf(call.x.dtype));
  return call.weight.row == 1 && is_whole(call.first_code) && is_whole(call.weight.column) &&
         is_whole(call.depth) && is_whole(call.group_size) && call.depth <= INT32_MAX &&
         call.x.column == 1 && x_row_bytes % kChunkBytes == 0;
}

int RowsPerBlock(const QuantizedProblem& call) {
  return 1 << BitsFor(std::min<int64_t>(call.rows, kFewTokenRows));
}

DeviceKernel LoadDecoder(const QuantizedProblem& call) {
  const int64_t group_chunks =
      call.group_size == call.depth ? 0 : call.group_size / CodesPerChunk(call);
  return LoadKernel(
      kDecode,
      absl::StrCat(ArithmeticName(call.x.dtype), ", ", call.bits, ", ", RowsPerBlock(call), ", ",
                   group_chunks, ", ", ArithmeticName(call.scale.dtype), ", ",
                   call.offset.present() ? ArithmeticName(call.offset.dtype) : "NoOffset"));
}

class QuantizedDecoding final : public BoundKernel {
 public:
  explicit QuantizedDecoding(const QuantizedProblem& call)
      : call_(call),
        chunks_(static_cast<int32_t>(call.depth / CodesPerChunk(call))),
        row_blocks_(MakeDivisor(DivideUp(call.rows, RowsPerBlock(call)), 64)),
        kernel_(LoadDecoder(call)),
        for_misaligned_(BindGeneralQuantized(call)) {
    // Small teams spend least on adding up. One should still read whole cache lines, and all of
    // them should fill a large GPU.
    constexpr int kLeastTeamBits = 3;
    constexpr int64_t kBusyThreads = 1 << 16;
    const int64_t teams = DivideUp(call.columns, kDecodedColumns);
    team_bits_ = std::clamp(BitsFor(DivideUp(kBusyThreads, teams)), kLeastTeamBits, kBlockBits);
    team_bits_ = std::min(team_bits_, BitsFor(chunks_));
    grid_ = GridOfBlocks(static_cast<int64_t>(row_blocks_.value) *
                         DivideUp(teams, kBlockThreads >> team_bits_));
  }

  void Run(const KernelArguments& launch) const override {
    const auto is_aligned = [&](const QuantizedOperand& operand) {
      return reinterpret_cast<uintptr_t>(launch.addresses[operand.slot]) % kChunkBytes == 0;
    };
    if (!is_aligned(call_.x) || !is_aligned(call_.weight)) {
      for_misaligned_->Run(launch);
      return;
    }
    DecodingArguments p = {QuantizedArgumentsOf(call_, launch), chunks_, team_bits_, /*one=*/1};
    p.call.row_blocks = row_blocks_;
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  QuantizedProblem call_;
  int32_t chunks_;
  int32_t team_bits_ = 0;
  Divisor row_blocks_;
  Grid grid_;
  DeviceKernel kernel_;
  std::unique_ptr<BoundKernel> for_misaligned_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindQuantizedDecoding(const QuantizedProblem& call) {
  return HasWholeChunks(call) ? std::make_unique<QuantizedDecoding>(call) : nullptr;
}

}  // namespace opzero::cuda
