#include "backends/host/fused/interpreted_kernel.h"

#include <algorithm>
#include <utility>

#include "backends/host/fused/batch_kernel.h"
#include "backends/host/fused/embedding_kernel.h"
#include "backends/host/fused/flat_kernel.h"
#include "backends/host/fused/hoisted_kernel.h"
#include "backends/host/fused/pad_kernel.h"
#include "backends/host/fused/routines.h"
#include "backends/host/fused/tiled_kernel.h"

namespace opzero::host {
namespace {

int32_t OnlyReducedLoad(const Schedule& schedule) {
  if (schedule.stages.size() != 2 || !schedule.stages[1].element_steps.empty()) return kNoSlot;
  const std::vector<Step>& steps = schedule.stages[0].element_steps;
  const Step& load = steps.front();
  const auto reduces_it = [&](const Step& step) {
    return step.action == Action::kAccumulate && step.args[0] == load.value;
  };
  const bool only =
      load.action == Action::kLoad && std::all_of(steps.begin() + 1, steps.end(), reduces_it);
  return only ? load.slot : kNoSlot;
}

}  // namespace

InterpretedKernel::Scheduled::Scheduled(const Program& program, const std::vector<Node>& nodes,
                                        Tier tier)
    : tier(tier), recomputing(MakeSchedule(nodes, program.reduce_passes, tier, /*keep=*/false)) {
  if (program.reduce_passes > 0) {
    keeping = MakeSchedule(nodes, program.reduce_passes, tier, /*keep=*/true);
  }
  const auto adds_runs = [](const Reduction& each) { return each.intake.add_runs != nullptr; };
  demands = {UsesOf(program),
             recomputing.cost,
             recomputing.busy_bytes,
             OnlyReducedLoad(recomputing),
             tier != Tier::kInterpreted,
             std::ranges::all_of(recomputing.stages[0].reductions, adds_runs)};
  for (const Stage& stage : recomputing.stages) {
    for (const Step& step : stage.element_steps) {
      if (step.slot == kNoSlot || step.action == Action::kAccumulate) continue;
      demands.uses[step.slot].by_rows &= step.for_routines;
    }
  }
}

std::unique_ptr<BoundKernel> InterpretedKernel::Scheduled::Bind(const Geometry& geometry) const {
  // Beyond this, kept values would leave the cache before they were used.
  constexpr int64_t kMostKeptBytes = 1 << 20;
  Tiling tiling = MakeTiling(geometry, demands);
  const bool has_reduced_runs = tiling.mode == Mode::kRow ||
                                (tiling.mode == Mode::kSegments && tiling.tile[kX] >= 2 * kGranule);
  if (tier == Tier::kSumming && !has_reduced_runs) return nullptr;
  const bool keeps = keeping.kept_bytes != 0 && !tiling.shares_blocks &&
                     tiling.tiles_per_block <= kMostKeptBytes / (keeping.kept_bytes * tiling.pitch);
  const Schedule& schedule = keeps ? keeping : recomputing;
  return CompileRoutines(schedule, tiling) ? BindTiled(schedule, std::move(tiling)) : nullptr;
}

InterpretedKernel::InterpretedKernel(const Program& program)
    : InterpretedKernel(program, MergeInstructions(program)) {}

InterpretedKernel::InterpretedKernel(const Program& program, const std::vector<Node>& nodes)
    : program_(program),
      interpreted_(program, nodes, Tier::kInterpreted),
      compiled_(program, nodes, Tier::kCompiled) {
  if (program.reduce_passes > 0) summing_.emplace(program, nodes, Tier::kSumming);
}

std::unique_ptr<BoundKernel> InterpretedKernel::Bind(const Geometry& geometry) const {
  if (auto hoisted = BindHoisted(program_, geometry)) return hoisted;
  return BindWhole(geometry);
}

std::unique_ptr<BoundKernel> InterpretedKernel::BindBatchOf(
    const FusedKernel& kernel, std::span<const int64_t> lengths) const {
  return BindMembers(kernel, program_, interpreted_.demands.cost, lengths);
}

std::unique_ptr<BoundKernel> InterpretedKernel::BindWhole(const Geometry& geometry) const {
  if (auto flat = BindFlat(interpreted_.recomputing, interpreted_.demands.uses, geometry))
    return flat;
  if (auto pad = BindPad(program_, geometry)) return pad;
  if (auto embedding = BindEmbedding(program_, geometry)) return embedding;
  // With fewer points, a routine saves less than it costs to start.
  constexpr int64_t kLeastCompiled = 64;
  if (op::NumElements(geometry.extents) >= kLeastCompiled) {
    if (auto summing = summing_ ? summing_->Bind(geometry) : nullptr) return summing;
    if (auto compiled = compiled_.Bind(geometry)) return compiled;
  }
  return interpreted_.Bind(geometry);
}

}  // namespace opzero::host
