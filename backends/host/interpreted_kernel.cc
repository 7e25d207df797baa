#include "backends/host/interpreted_kernel.h"

#include <utility>

#include "backends/host/flat_kernel.h"
#include "backends/host/tiled_kernel.h"

namespace opzero::host {

InterpretedKernel::InterpretedKernel(const Program& program) : uses_(UsesOf(program)) {
  const std::vector<Node> nodes = MergeInstructions(program);
  recomputing_ = MakeSchedule(nodes, program.reduce_passes, /*keep=*/false);
  if (program.reduce_passes > 0) {
    keeping_ = MakeSchedule(nodes, program.reduce_passes, /*keep=*/true);
  }
}

std::unique_ptr<BoundKernel> InterpretedKernel::Bind(const Geometry& geometry) const {
  // Beyond this, kept values would leave the cache before they were used.
  constexpr int64_t kMostKeptBytes = 1 << 20;
  if (auto flat = BindFlat(recomputing_, uses_, geometry)) return flat;
  Tiling tiling = MakeTiling(geometry, uses_, recomputing_.cost);
  const bool keeps =
      keeping_.kept_bytes != 0 && !tiling.shares_blocks &&
      tiling.tiles_per_block <= kMostKeptBytes / (keeping_.kept_bytes * tiling.pitch);
  return BindTiled(keeps ? keeping_ : recomputing_, std::move(tiling));
}

}  // namespace opzero::host
