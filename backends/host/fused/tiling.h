// How a kernel's domain is cut up: into blocks, which threads take whole where they can, and those
// into tiles, which fit the registers. A block of a kernel that reduces is made of whole rows.
//
// Axes are numbered from the fastest here. A tile has `cols` points along axis kX and `rows` along
// axis kY, and its values lie row after row.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/fused/nodes.h"
#include "opdev/graph/program.h"

namespace opzero::host {

inline constexpr int kX = 0;
inline constexpr int kY = 1;

using Point = std::array<int64_t, op::kMaxRank>;

struct Tile {
  Point at;
  int64_t rows;
  int64_t cols;

  int64_t count() const { return rows * cols; }
};

enum class Mode : uint8_t {
  kMap,       // Nothing is reduced.
  kRow,       // kX is reduced, and a block is one row of the domain.
  kSegments,  // Only kX is reduced, and a block is one tile of short rows.
  kColumns,   // kY is reduced and kX is kept, so a block's rows lie side by side.
};

// What the program does with an access.
struct Use {
  Opcode opcode = Opcode::kIndex;
  Level level = Level::kUniform;
  int32_t size = 0;
  bool in_place = false;  // Some store of the program overwrites a load.
  bool by_rows = true;    // Every step that moves it can leave rows where they lie.
};

// What the tiling must know of a program.
struct Demands {
  std::vector<Use> uses;  // By slot.
  int cost = 0;           // Per point, as in CostOf.
  int busy_bytes = 0;     // As in Schedule.
  // The load that the program does nothing with but reduce, if that is all it does per element.
  int32_t only_reduces = kNoSlot;
  bool is_compiled = false;
  bool can_add_runs = false;  // Every reduction can.
};

std::vector<Use> UsesOf(const Program& program);

// With Tiling::adds_runs. A core reads memory fastest from several places at once.
inline constexpr int64_t kAddedRuns = 4;

// Rows that are further apart, in elements, are copied before a loop reads them.
inline constexpr int64_t kFarthestRows = 1 << 28;

inline constexpr int64_t kNoPanel = -1;

struct Interval {
  int64_t begin;
  int64_t end;
};

// The coordinates in [0, extent) at which `pad` is in range.
Interval InRange(AxisPad pad, int64_t extent);
bool IsPadded(const Access& access);

// An access in the tiling's order of axes.
struct Walk {
  int64_t offset;
  int32_t rank;
  int32_t size;
  op::AxisSet padded = 0;
  bool outside;
  bool in_runs = false;  // The load of Tiling::adds_runs.
  bool repeats = false;  // A load of which routines read one element for each row.
  bool streams = false;  // A store too large for the cache.
  Point strides{};
  // A load that is fastest along kY is first transposed, a block at a time, to this offset.
  int64_t panel = kNoPanel;
  int64_t lookahead = 0;  // Elements from here to those worth prefetching, or 0.
  // The coordinates along kX and kY at which the pad is in range.
  std::array<Interval, 2> in_range;
  Access::Gather gather;
  std::array<AxisPad, op::kMaxRank> pads;
};

struct BoundRoutine {
  std::shared_ptr<const CompiledLoop> loop;
  uint32_t repeating = 0;  // A bit for each input of which it reads one element for each row.
};

struct Tiling {
  Mode mode = Mode::kMap;
  int rank = 0;
  // With kColumns, this many neighbours along kX belong to one row of the domain. A walk of level
  // kRow counts rows there, and any other counts elements.
  int64_t group = 1;
  // With kColumns, one loop adds up a tile's rows where they lie, and a register holds only one
  // row.
  bool adds_runs = false;
  bool spreads_repeat = false;  // As Walk::repeats.
  Point extents{};
  Point block{};
  Point tile{};
  int64_t block_count = 1;
  int64_t tiles_per_block = 1;  // In the first, and with reductions in all.
  int shares = 1;
  bool shares_blocks = false;  // The threads divide each block, rather than take blocks.
  int64_t pitch = 0;  // Elements in a register: a tile's, and some that may be scribbled on.
  int64_t panel_stride = 0;
  int64_t panel_bytes = 0;
  std::vector<Walk> walks;
  std::vector<BoundRoutine> routines;
};

Tiling MakeTiling(const Geometry& geometry, const Demands& demands);

// Whether a tensor of this many bytes is unlikely to be in the cache when it is next needed.
bool ExceedsCache(double bytes);
// Whether an output of this many is best written past the cache.
bool IsWorthStreaming(double bytes);

// Visits the points of a box in steps, the first axis fastest.
class Cursor {
 public:
  // Starts at the point number `index`.
  Cursor(int rank, const Point& begin, const Point& end, const Point& step, int64_t index)
      : rank_(rank), begin_(begin), end_(end), step_(step), tile_{.at = begin} {
    for (int axis = 0; index != 0; ++axis) {
      const int64_t steps = DivideUp(end[axis] - begin[axis], step[axis]);
      tile_.at[axis] += index % steps * step[axis];
      index /= steps;
    }
    Measure();
  }

  // The part of the box that this step covers along kX and kY.
  const Tile& tile() const { return tile_; }

  Point StepEnd() const {
    Point end{};
    for (int axis = 0; axis < rank_; ++axis) end[axis] = tile_.at[axis] + Length(axis);
    return end;
  }

  // False at the end.
  bool Advance() {
    for (int axis = 0; axis < rank_; ++axis) {
      if (step_[axis] < end_[axis] - tile_.at[axis]) {
        tile_.at[axis] += step_[axis];
        Measure();
        return true;
      }
      tile_.at[axis] = begin_[axis];
    }
    return false;
  }

 private:
  int64_t Length(int axis) const { return std::min(step_[axis], end_[axis] - tile_.at[axis]); }

  void Measure() {
    tile_.cols = Length(kX);
    tile_.rows = Length(kY);
  }

  int rank_;
  const Point& begin_;
  const Point& end_;
  const Point& step_;
  Tile tile_;
};

}  // namespace opzero::host
