#include "backends/cuda/libraries/own_kernel.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cuda/fused/schedule.h"
#include "opdev/error.h"

namespace opzero::cuda::libraries {
namespace {

constexpr Header kHeaders[] = {
#include "backends/cuda/libraries/headers.inc"
};

constexpr std::string_view kText = R"(#include "opzero/$0"

extern "C" __global__ void __launch_bounds__($1, 1) $2Kernel(const __grid_constant__ $4 p) {
  $2<$3>(p);
}
)";

constexpr int kWarpBits = 5;

OwnForm FormOf(const ContractionCall& call) {
  constexpr int64_t kNarrow = 8;
  constexpr int64_t kLongDepth = 4096;
  constexpr int64_t kFewTiles = 16;
  if (HasFewRows(call)) return OwnForm::kFewRows;
  const Contraction& p = call.parameter;
  const int64_t tiles =
      p.batches.count * DivideUp(p.rows.count, kTileSide) * DivideUp(p.columns, kTileSide);
  // Tiles would be mostly empty, or so few that most of the GPU stood idle.
  const bool poor = std::min(p.rows.count, p.columns) < kNarrow ||
                    (tiles < kFewTiles && p.depths.count > kLongDepth);
  return poor ? OwnForm::kDots : OwnForm::kTiles;
}

}  // namespace

KernelSource SourceOf(std::string_view header, std::string_view function, std::string_view argument,
                      std::string_view parameter) {
  return {.entry = absl::StrCat(function, "Kernel"),
          .text = absl::Substitute(kText, header, kBlockThreads, function, argument, parameter),
          .headers = kHeaders};
}

KernelSource OwnKernelSource(OwnForm form, bool has_windows, Storage weights) {
  constexpr const char* kFunctions[] = {"Tiles", "Dots", "FewRows"};
  const char* argument = has_windows ? "true" : "false";
  if (form == OwnForm::kFewRows) argument = WeightTypeName(weights);
  return SourceOf(form == OwnForm::kTiles ? "tiles.cuh" : "dots.cuh",
                  kFunctions[static_cast<size_t>(form)], argument, "Contraction");
}

OwnKernel::OwnKernel(const ContractionCall& call)
    : call_(call),
      form_(FormOf(call)),
      kernel_(
          DeviceKernel::Load(OwnKernelSource(form_, call.has_windows, call.parameter.b.storage))) {
  Contraction& p = call_.parameter;
  const int64_t side = form_ == OwnForm::kTiles ? kTileSide : 1;
  p.row_parts = DivisorOf(form_ == OwnForm::kFewRows ? 1 : DivideUp(p.rows.count, side));
  p.column_parts = DivisorOf(DivideUp(p.columns, side));
  // A thread should have enough products to outweigh the shuffles.
  constexpr int64_t kProductsPerThread = 32;
  p.team_bits = form_ == OwnForm::kFewRows
                    ? kWarpBits
                    : std::min(kWarpBits, BitsFor(DivideUp(p.depths.count, kProductsPerThread)));
  const int64_t blocks = BlocksFor(p.batches.count * p.row_parts.value * p.column_parts.value);
  op::Require(blocks <= std::numeric_limits<int32_t>::max(), "a CUDA kernel cannot have ", blocks,
              " blocks");
}

int64_t OwnKernel::BlocksFor(int64_t pieces) const {
  if (form_ == OwnForm::kTiles) return pieces;
  return DivideUp(pieces, kBlockThreads >> call_.parameter.team_bits);
}

void OwnKernel::RunBatches(const op::KernelLaunch& launch, int64_t first, int64_t count) const {
  Contraction p = call_.WithAddresses(launch.addresses);
  p.first_batch = first;
  p.pieces = count * p.row_parts.value * p.column_parts.value;
  kernel_.Launch({.blocks_x = static_cast<uint32_t>(BlocksFor(p.pieces)), .threads = kBlockThreads},
                 &p, launch.stream);
}

}  // namespace opzero::cuda::libraries
