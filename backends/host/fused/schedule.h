// The order of a kernel's steps, and the registers that hold their values. It knows no size.
//
// A register holds one value for every point of a tile. Its place is the bytes per element of all
// the registers before it, so that it serves tiles of any size.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/host/fused/nodes.h"
#include "backends/host/loops/loop.h"
#include "opdev/scalar.h"

namespace opzero::host {

enum class Action : uint8_t {
  kScalar,
  kLoad,
  kGather,
  kIndex,
  kInside,
  kLoop,
  kRoutine,     // It has no arguments or register but those in its routine.
  kRecall,      // Finds the tile of a value that an earlier pass kept.
  kAccumulate,  // Adds args[0] to reduction number `slot` of its stage.
};

// A gather with indices of this size looks keys up in a table.
inline constexpr int32_t kKeySize = 2;

struct Step;

// Several loops, compiled as one.
struct Routine {
  struct Input {
    int32_t value;
    int32_t size;
    Level level;   // kRow only for a spread.
    int32_t slot;  // If it is a load of level kElement.
  };

  int32_t number = 0;
  bool is_one_step = false;
  std::vector<Input> inputs;
  // The loops whose values are stored, kept or used by other steps, and the sums.
  std::vector<Step> results;
  Program formula;
};

struct Step {
  bool stores() const { return action == Action::kLoop && slot != kNoSlot; }

  Action action;
  bool copies = false;        // A load that must be over before any store begins.
  bool kept = false;          // `place` is in the memory that holds whole rows.
  bool for_routines = false;  // A load that only routines use.
  bool for_gathers = false;   // A load that is only used as indices.
  int32_t size = 0;           // Of an element of the value.
  int32_t index_size = 0;
  int32_t cost = 0;
  int32_t value = 0;
  int32_t place = 0;
  int32_t slot = kNoSlot;  // Of the scalar or access. A loop that has one stores to it.
  // The load whose coming elements a loop fetches meanwhile, or that gives a gather its indices.
  int32_t prefetch = kNoSlot;
  int32_t other_prefetch = kNoSlot;  // For when that load is not worth prefetching.
  std::array<int32_t, 3> args = {kNoValue, kNoValue, kNoValue};
  Loop loop;
  Loop copy;  // Stores a result that its routine could not store directly.
  Routine routine;
};

// The steps that have its values' registers: itself, unless it is a routine.
inline auto ResultsOf(auto& step) {
  return step.action == Action::kRoutine
             ? std::span(step.routine.results.data(), step.routine.results.size())
             : std::span(&step, 1);
}

// Repeats a value of level kRow along its rows.
struct Spread {
  int32_t from;
  int32_t value;
  int32_t size;
  int32_t place;
  bool for_routines = false;
};

// Partial results are combined in a tree of this depth.
inline constexpr int kAccumulatorLevels = 4;

// How a reduction takes in elements. A float32 sum may widen them, and square them.
struct Intake {
  int32_t size;
  bool squares;
  Loop combine;  // Of a partial result and elements; or with `squares`, of these twice and that.
  FoldFunction fold;
  AddRunsFunction add_runs;  // Null unless it is a float32 sum, and not one of squares.
};

template <typename Visitor>
void ForEachArgument(const Step& step, Visitor visit) {
  for (const int32_t arg : step.args) {
    if (arg != kNoValue) visit(arg);
  }
  for (const Routine::Input& input : step.routine.inputs) visit(input.value);
}

struct Reduction {
  int32_t value;
  int32_t size;
  int32_t place;       // Of the result.
  int32_t work_place;  // Of a spare register, and after it one for each level.
  op::ScalarBits identity;
  Loop combine;
  FoldFunction fold;
  Intake intake;
};

// What can be computed once per row, and then a pass over the rows' elements.
struct Stage {
  std::vector<Step> row_steps;
  std::vector<Spread> spreads;
  std::vector<Step> element_steps;
  std::vector<Reduction> reductions;
};

struct Schedule {
  std::vector<Step> uniform_steps;
  std::vector<Stage> stages;
  int32_t value_count = 0;
  int32_t register_bytes = 0;  // Per element, as are the rest.
  int32_t busy_bytes = 0;      // Of the registers that every tile writes.
  int32_t kept_bytes = 0;
  int32_t cost = 0;
};

// All give each elementwise step the same bits.
enum class Tier : uint8_t {
  kInterpreted,
  kCompiled,
  kSumming,  // Routines also add up what they compute, so each tile must be made of reduced runs.
};

// With `keep`, a costly value that two passes need is held for the whole row, not computed twice.
Schedule MakeSchedule(const std::vector<Node>& nodes, int reduce_passes, Tier tier, bool keep);

}  // namespace opzero::host
