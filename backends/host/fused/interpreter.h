// Runs a schedule's steps over tiles, on one thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/host/fused/access.h"
#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"
#include "backends/host/threads.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

struct Block {
  explicit Block(const Cursor& cursor) : first(cursor.tile()), end(cursor.StepEnd()) {}

  Tile first;  // Its corner, and its whole extent along kX and kY.
  Point end;
};

class Interpreter {
 public:
  static int64_t ScratchBytes(const Schedule& schedule, const Tiling& tiling);

  Interpreter(const Schedule& schedule, const Tiling& tiling, const KernelArguments& arguments,
              std::byte* scratch)
      : Interpreter(schedule, tiling, tiling.walks, arguments, scratch) {}
  // With other walks than the tiling's.
  Interpreter(const Schedule& schedule, const Tiling& tiling, std::span<const Walk> walks,
              const KernelArguments& arguments, std::byte* scratch);

  void RunUniformSteps();
  // One tile of a program that reduces nothing, and whose walks have no panels.
  void RunMap(const Tile& tile) { RunSteps(schedule_.stages[0].element_steps, tile); }
  void RunRowSteps(const Stage& stage, const Block& block);
  // Leaves the reductions over those tiles in their values.
  void RunPass(const Stage& stage, const Block& block, Range tiles);

  // For threads that divide a block. Each adopts the values of one that leads, which must then stay
  // as they are, and saves the results of its pass for that one to merge.
  void Adopt(const Interpreter& leader);
  void SaveResults(const Stage& stage, const Block& block, std::byte* saved) const;
  void MergeResults(const Stage& stage, const Block& block, const std::byte* saved, bool first);
  static int64_t SavedBytes(const Schedule& schedule, const Tiling& tiling);

 private:
  std::byte* Register(int32_t place) const { return registers_ + place * tiling_.pitch; }
  std::byte* Destination(const Step& step) const;
  // The points of the block at which values of level kRow are computed.
  Tile RowTile(const Block& block) const;

  void FillPanels(const Block& block);
  Value SpreadValue(const Spread& spread, const Block& block) const;
  void RunSteps(std::span<const Step> steps, const Tile& tile);
  Value Load(const Step& step, const Tile& tile) const;
  Value Gather(const Step& step, const Tile& tile);
  Value Compute(const Step& step, const Tile& tile, Source ahead) const;
  // Whether it has one step, on dense operands, which that step's own loop does as well.
  bool IsPlainLoop(const Routine& routine, const Tile& tile) const;
  void RunRoutine(const Step& step, const Tile& tile) const;
  void Store(const Step& step, const Tile& tile, Operands& operands, bool exact) const;
  void StoreRegister(const Step& result, const Tile& tile) const;
  Source Ahead(const Step& step, const Tile& tile) const;

  const Schedule& schedule_;
  const Tiling& tiling_;
  std::span<const Walk> walks_;
  const KernelArguments& arguments_;
  Value* values_;
  std::byte* registers_;
  std::byte* kept_;
  std::byte* panels_;
  Source next_gathered_;  // What a loop prefetches if it has no load to look after.

  // Of the pass that is running.
  const Stage* stage_ = nullptr;
  const Block* block_ = nullptr;
  int64_t width_ = 0;
  int64_t tiles_done_ = 0;
};

}  // namespace opzero::host
