#include "backends/host/fused/tiled_kernel.h"

#include <algorithm>
#include <utility>

#include "backends/host/fused/interpreter.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

constexpr Point kOrigin{};

class TiledKernel final : public BoundKernel {
 public:
  TiledKernel(const Schedule& schedule, Tiling tiling)
      : schedule_(schedule),
        tiling_(std::move(tiling)),
        streams_(std::ranges::any_of(tiling_.walks, &Walk::streams)),
        interpreter_bytes_(Interpreter::ScratchBytes(schedule, tiling_)),
        saved_bytes_(Interpreter::SavedBytes(schedule, tiling_)) {}

  void Run(const KernelArguments& arguments) const override {
    if (tiling_.shares == 1) {
      RunBlocks(arguments, {0, tiling_.block_count});
    } else if (tiling_.shares_blocks) {
      DivideBlocks(arguments);
    } else {
      RunShares(tiling_.shares, [&](int share) {
        RunBlocks(arguments, ShareOf(tiling_.block_count, share, tiling_.shares));
      });
    }
  }

 private:
  Cursor BlocksFrom(int64_t index) const {
    return {tiling_.rank, kOrigin, tiling_.extents, tiling_.block, index};
  }

  void RunBlocks(const KernelArguments& arguments, Range blocks) const {
    Interpreter interpreter(schedule_, tiling_, arguments, Scratch(interpreter_bytes_));
    interpreter.RunUniformSteps();
    Cursor cursor = BlocksFrom(blocks.first);
    do {
      const Block block(cursor);
      for (const Stage& stage : schedule_.stages) {
        interpreter.RunRowSteps(stage, block);
        interpreter.RunPass(stage, block, {0, tiling_.tiles_per_block});
      }
    } while (--blocks.count > 0 && cursor.Advance());
    if (streams_) FinishStreaming();
  }

  // This thread does all that is not of level kElement, and merges partial results in the order of
  // their shares. It takes a share too, in the first part of its scratch.
  void DivideBlocks(const KernelArguments& arguments) const {
    const int shares = tiling_.shares;
    std::byte* scratch = Scratch(2 * interpreter_bytes_ + shares * saved_bytes_);
    std::byte* saved = scratch + 2 * interpreter_bytes_;
    Interpreter leader(schedule_, tiling_, arguments, scratch + interpreter_bytes_);
    leader.RunUniformSteps();
    Cursor cursor = BlocksFrom(0);
    do {
      const Block block(cursor);
      for (const Stage& stage : schedule_.stages) {
        leader.RunRowSteps(stage, block);
        if (stage.element_steps.empty()) continue;
        RunShares(shares, [&](int share) {
          Interpreter worker(schedule_, tiling_, arguments, Scratch(interpreter_bytes_));
          worker.Adopt(leader);
          worker.RunPass(stage, block, ShareOf(tiling_.tiles_per_block, share, shares));
          worker.SaveResults(stage, block, saved + share * saved_bytes_);
          if (streams_) FinishStreaming();
        });
        for (int share = 0; share < shares; ++share) {
          leader.MergeResults(stage, block, saved + share * saved_bytes_, share == 0);
        }
      }
    } while (cursor.Advance());
  }

  const Schedule& schedule_;
  Tiling tiling_;
  bool streams_;
  int64_t interpreter_bytes_;
  int64_t saved_bytes_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindTiled(const Schedule& schedule, Tiling tiling) {
  return std::make_unique<TiledKernel>(schedule, std::move(tiling));
}

}  // namespace opzero::host
