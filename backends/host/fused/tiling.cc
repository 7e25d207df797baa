#include "backends/host/fused/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "backends/host/threads.h"

namespace opzero::host {
namespace {

// Rows of the domain that lie side by side are read in longer runs, since each run is a new stream.
constexpr int64_t kColumnTileElements = 4096;
// Elements that are reduced where they lie need no register, and come fastest in long runs.
constexpr int64_t kFoldTileElements = 256 << 10;
// From this length on, a run pays for the steps that it takes to start.
constexpr int64_t kLongRun = 256;
// Below this many points, a tile or block is all overhead, and a worse order of axes is faster.
constexpr int64_t kTooFew = 64;
// A panel reads runs of this many bytes, and should stay in the second-level cache.
constexpr int64_t kPanelRunBytes = 512;
constexpr int64_t kPanelBytes = 256 << 10;
constexpr int64_t kSmallPanelBytes = 16 << 10;
constexpr int64_t kLeastPanelSide = 8;
constexpr int64_t kCachedBytes = 8 << 20;
constexpr int kNoAxis = -1;

void MoveTo(op::Dims& axes, int position, int64_t axis) {
  auto* found = std::ranges::find(axes, axis);
  std::rotate(axes.begin() + position, found, found + 1);
}

// Equal parts of at most `most`, which begin on cache lines if the whole does.
int64_t EvenPart(int64_t extent, int64_t most) {
  if (extent <= most) return extent;
  return RoundUp(DivideUp(extent, DivideUp(extent, most)), kCacheLine);
}

class Tiler {
 public:
  Tiler(const Geometry& geometry, const Demands& demands)
      : geometry_(geometry), demands_(demands), uses_(demands.uses) {
    for (int axis = geometry.extents.size() - 1; axis >= 0; --axis) {
      (op::HasAxis(geometry.reduced_axes, axis) ? reduced_ : kept_).push_back(axis);
      points_ *= static_cast<double>(Extent(axis));
    }
    // Steps cost less in larger tiles, as long as the registers stay in the first-level cache.
    // Rows that share a tile also share the steps between passes, which is worth more.
    const int64_t most = NeedsFewRegisters() ? 8192 : demands_.busy_bytes <= 12 ? 2048 : 1024;
    tile_elements_ = most * (HasReducedRuns() ? 2 : 1);
  }

  Tiling Build() && {
    if (reduced_.empty()) {
      OrderMap();
    } else {
      OrderReduction();
    }
    tiling_.rank = std::max(order_.size(), 2);
    tiling_.extents.fill(1);
    for (int axis = 0; axis < order_.size(); ++axis) tiling_.extents[axis] = Extent(order_[axis]);
    tiling_.extents[kX] *= tiling_.group;
    tiling_.walks.reserve(uses_.size());
    for (size_t slot = 0; slot < uses_.size(); ++slot) AddWalk(slot);
    tiling_.tile.fill(1);
    if (folds_in_place_) {
      ChooseFoldTile();
    } else if (CanAddRuns()) {
      tiling_.adds_runs = true;
      tiling_.walks[demands_.only_reduces].in_runs = true;
      tiling_.tile[kX] = EvenPart(tiling_.extents[kX], WidestAddedRun());
      tiling_.tile[kY] = kAddedRuns;
      tiling_.pitch = RoundUp(tiling_.tile[kX], kCacheLine) + kCacheLine;
    } else {
      ChooseTile();
    }
    ChooseBlock();
    MarkRepeats();
    ChooseShares(demands_.cost);
    for (size_t slot = 0; slot < uses_.size(); ++slot)
      PlanTraffic(uses_[slot], tiling_.walks[slot]);
    return std::move(tiling_);
  }

 private:
  int64_t Extent(int64_t axis) const { return geometry_.extents[static_cast<int>(axis)]; }
  bool IsReduced(int axis) const {
    return axis < order_.size() &&
           op::HasAxis(geometry_.reduced_axes, static_cast<int>(order_[axis]));
  }

  bool HasReducedRuns() const {
    return op::HasAxis(geometry_.reduced_axes, geometry_.extents.size() - 1);
  }

  // Whether routines do nearly all the work, on elements where they lie.
  bool NeedsFewRegisters() const {
    const int last = geometry_.extents.size() - 1;
    if (!demands_.is_compiled || demands_.busy_bytes > 4 || Extent(last) < kGranule) return false;
    for (size_t slot = 0; slot < uses_.size(); ++slot) {
      const Access& access = geometry_.accesses[slot];
      if (uses_[slot].level != Level::kElement) continue;
      if (uses_[slot].opcode == Opcode::kGather || IsPadded(access)) return false;
      if (access.strides[last] != 0 && access.strides[last] != 1) return false;
    }
    // From memory, passes over small tiles overlap their reads and writes better.
    return geometry_.reduced_axes == 0 ||
           (HasReducedRuns() && !ExceedsCache(points_ * sizeof(float) / 2));
  }

  int64_t Longest(std::span<const int64_t> axes) const {
    return *std::ranges::max_element(axes, {}, [&](int64_t axis) { return Extent(axis); });
  }

  // The axis along which a load is contiguous, if it should go through a panel.
  int PanelAxis(size_t slot) const {
    const Access& access = geometry_.accesses[slot];
    const int last = geometry_.extents.size() - 1;
    if (uses_[slot].opcode != Opcode::kLoad || access.outside) return kNoAxis;
    if (std::abs(access.strides[last]) <= 1 || Extent(last) < kLeastPanelSide) return kNoAxis;
    int found = kNoAxis;
    for (int axis = 0; axis <= last; ++axis) {
      if (access.pads[axis].mode != PadMode::kNone) return kNoAxis;
      if (access.strides[axis] == 1 && Extent(axis) >= kLeastPanelSide) found = axis;
    }
    return found;
  }

  void OrderMap() {
    order_ = kept_;
    for (size_t slot = 0; slot < uses_.size(); ++slot) {
      const int axis = PanelAxis(slot);
      if (panel_axis_ == kNoAxis) panel_axis_ = axis;
      if (axis == kNoAxis || axis != panel_axis_) continue;
      panel_element_bytes_ += uses_[slot].size;
      panel_narrowest_ = std::min<int64_t>(panel_narrowest_, uses_[slot].size);
    }
    if (panel_axis_ != kNoAxis) {
      MoveTo(order_, kY, panel_axis_);
    } else if (order_.size() > 2 && Extent(order_[kX]) * Extent(order_[kY]) < kTooFew) {
      MoveTo(order_, kY, Longest({order_.begin() + kY, order_.end()}));
    }
  }

  bool IsDenseAndOnlyReduced() const {
    if (demands_.only_reduces == kNoSlot) return false;
    const Access& access = geometry_.accesses[demands_.only_reduces];
    return !IsPadded(access) && access.strides[static_cast<int>(reduced_[0])] == 1 &&
           (kept_.empty() || access.strides[static_cast<int>(kept_[0])] == Extent(reduced_[0]));
  }

  // Whether the fastest axis is short and reduced, as a group's channels are when channels are
  // last, and every element's access runs on from it into a kept axis.
  bool HasGroups() const {
    const int inner = geometry_.extents.size() - 1;
    if (reduced_.size() < 2 || reduced_[0] != inner || reduced_[1] == inner - 1) return false;
    if (Extent(inner) >= kLongRun || Extent(inner) * Extent(inner - 1) > kColumnTileElements)
      return false;
    for (size_t slot = 0; slot < uses_.size(); ++slot) {
      if (uses_[slot].level != Level::kElement) continue;
      const Access& access = geometry_.accesses[slot];
      if (access.strides[inner - 1] != access.strides[inner] * Extent(inner) ||
          access.pads[inner].mode != PadMode::kNone ||
          access.pads[inner - 1].mode != PadMode::kNone) {
        return false;
      }
    }
    return true;
  }

  void OrderReduction() {
    int64_t row_length = 1;
    for (const int64_t axis : reduced_) row_length *= Extent(axis);
    const bool lone = reduced_.size() == 1;
    const bool tiny_rows = lone ? row_length <= 4 : row_length < kTooFew;
    if (HasGroups()) {
      tiling_.mode = Mode::kColumns;
      tiling_.group = Extent(reduced_[0]);
      reduced_.erase(0);
      order_.push_back(kept_[0]);
      kept_.erase(0);
    } else if (!kept_.empty() && (kept_[0] > reduced_[0] || tiny_rows)) {
      tiling_.mode = Mode::kColumns;
      if (Extent(kept_[0]) * row_length < kTooFew) MoveTo(kept_, 0, Longest(kept_));
      order_.push_back(kept_[0]);
      kept_.erase(0);
    } else {
      folds_in_place_ = lone && row_length >= kGranule && IsDenseAndOnlyReduced();
      const int64_t longest = folds_in_place_ ? kFoldTileElements / 8 : tile_elements_ / 2;
      const bool segments = lone && !kept_.empty() && row_length <= longest;
      tiling_.mode = segments ? Mode::kSegments : Mode::kRow;
    }
    for (const int64_t axis : reduced_) order_.push_back(axis);
    for (const int64_t axis : kept_) order_.push_back(axis);
  }

  void AddWalk(size_t slot) {
    const Access& access = geometry_.accesses[slot];
    Walk& walk = tiling_.walks.emplace_back(Walk{.offset = access.offset,
                                                 .rank = tiling_.rank,
                                                 .size = uses_[slot].size,
                                                 .outside = access.outside,
                                                 .gather = access.gather});
    for (int axis = 0; axis < order_.size(); ++axis) {
      const auto from = static_cast<int>(order_[axis]);
      walk.strides[axis] = access.strides[from];
      if (access.pads[from].mode == PadMode::kNone) continue;
      walk.pads[axis] = access.pads[from];
      walk.padded |= 1U << axis;
    }
    if (uses_[slot].level == Level::kElement) walk.strides[kX] /= tiling_.group;
    for (const int axis : {kX, kY}) {
      walk.in_range[axis] = InRange(walk.pads[axis], tiling_.extents[axis]);
    }
  }

  bool CanAddRuns() const {
    if (tiling_.mode != Mode::kColumns || tiling_.group > 1) return false;
    if (demands_.only_reduces == kNoSlot || !demands_.can_add_runs) return false;
    const Walk& walk = tiling_.walks[demands_.only_reduces];
    return walk.padded == 0 && !walk.outside && walk.strides[kX] == 1 &&
           std::abs(walk.strides[kY]) <= kFarthestRows && tiling_.extents[kX] >= kLongRun &&
           tiling_.extents[kY] >= kAddedRuns;
  }

  // In the cache runs may be shorter, and threads that each take columns have no sums to merge.
  int64_t WidestAddedRun() const {
    if (ExceedsCache(points_ * uses_[demands_.only_reduces].size)) return kColumnTileElements;
    const int64_t share = DivideUp(tiling_.extents[kX], SharesFor(points_ * demands_.cost));
    return std::clamp(share, kColumnTileElements / 4, kColumnTileElements);
  }

  bool RowsNeedNoCopy() const {
    for (size_t slot = 0; slot < uses_.size(); ++slot) {
      const Use& use = uses_[slot];
      const Walk& walk = tiling_.walks[slot];
      if (use.level != Level::kElement) continue;
      const int64_t step = walk.strides[kX];
      const bool dense = walk.strides[kY] == step * tiling_.extents[kX];
      const bool taken = use.by_rows && (step == 1 || step == 0);
      if (use.opcode == Opcode::kGather || walk.padded != 0 || !(dense || taken)) return false;
    }
    return true;
  }

  void ChooseTile() {
    const int64_t width = tiling_.extents[kX];
    const int64_t height = tiling_.extents[kY];
    int64_t fitting = std::clamp<int64_t>(tile_elements_ / width, 1, height);
    // Folds take four rows at once.
    if (fitting > 4 && fitting < height) fitting -= fitting % 4;
    // Where tiles are few, each thread is to get as many.
    const int shares = SharesFor(points_ * demands_.cost);
    const bool is_alone = points_ == static_cast<double>(width * height);
    if (is_alone && fitting > 1 && DivideUp(height, fitting) < int64_t{16} * shares) {
      fitting = DivideUp(height, RoundUp(DivideUp(height, fitting), shares));
    }
    // A plane that nearly fits is better whole than in two parts, if few registers are busy.
    if (tiling_.mode == Mode::kMap && panel_axis_ == kNoAxis && demands_.busy_bytes <= 8 &&
        !is_alone && width * height <= 2 * tile_elements_) {
      fitting = height;
    }
    int64_t widest = tile_elements_;
    bool several_rows = width < kLongRun || (panel_axis_ == kNoAxis && RowsNeedNoCopy());
    switch (tiling_.mode) {
      case Mode::kMap:
        if (panel_axis_ == kNoAxis) break;
        widest = std::clamp(PanelBytes() / PanelHeight() / panel_element_bytes_, kLongRun, widest);
        break;
      case Mode::kRow:
        several_rows = several_rows && IsReduced(kY);
        break;
      case Mode::kSegments:
        several_rows = true;
        break;
      case Mode::kColumns:
        // The tile's rows must be combined at the end, which only a long reduction makes up for.
        several_rows = several_rows && (width < kTooFew || height >= 16 * fitting);
        if (height >= kTooFew || tiling_.group > 1) widest = kColumnTileElements;
        break;
    }
    if (is_alone && height == 1)
      widest = std::min(widest, std::max(DivideUp(width, shares), kLongRun));
    tiling_.tile[kX] = EvenPart(width, widest);
    tiling_.tile[kY] = several_rows ? fitting : 1;
    tiling_.pitch = RoundUp(tiling_.tile[kX] * tiling_.tile[kY], kCacheLine) + kCacheLine;
  }

  // Registers then hold only one element per row.
  void ChooseFoldTile() {
    const int64_t shares = SharesFor(points_ * demands_.cost);
    const int64_t width = tiling_.extents[kX];
    const int64_t height = tiling_.extents[kY];
    if (tiling_.mode == Mode::kSegments) {
      const int64_t most = std::min(kFoldTileElements / width, tile_elements_);
      tiling_.tile[kX] = width;
      tiling_.tile[kY] = DivideUp(height, RoundUp(DivideUp(height, most), shares));
    } else {
      const int64_t parts = RoundUp(DivideUp(width, kFoldTileElements), shares);
      tiling_.tile[kX] = std::min(width, RoundUp(DivideUp(width, parts), kCacheLine));
    }
    tiling_.pitch = RoundUp(tiling_.tile[kY], kCacheLine) + kCacheLine;
  }

  // Longer runs come sooner from memory, but only a large tensor has such panels for every thread.
  int64_t PanelScale() const {
    return ExceedsCache(points_ * static_cast<double>(panel_element_bytes_) / 4) ? 2 : 1;
  }
  int64_t PanelBytes() const { return kPanelBytes * PanelScale() * PanelScale(); }

  int64_t PanelHeight() const {
    return std::min(kPanelRunBytes * PanelScale() / panel_narrowest_, tiling_.extents[kY]);
  }

  void ChooseBlock() {
    const bool whole = tiling_.mode == Mode::kMap && panel_axis_ == kNoAxis;
    for (int axis = 0; axis < tiling_.rank; ++axis) {
      tiling_.block[axis] = whole || IsReduced(axis) ? tiling_.extents[axis] : tiling_.tile[axis];
    }
    if (panel_axis_ != kNoAxis) LayOutPanels();
    for (int axis = 0; axis < tiling_.rank; ++axis) {
      tiling_.block_count *= DivideUp(tiling_.extents[axis], tiling_.block[axis]);
      tiling_.tiles_per_block *= DivideUp(tiling_.block[axis], tiling_.tile[axis]);
    }
  }

  void LayOutPanels() {
    const int64_t cols = tiling_.tile[kX];
    // Staying in the first-level cache makes up for runs of half the length.
    const int64_t small = kSmallPanelBytes / (cols * panel_element_bytes_);
    const int64_t rows = 2 * small >= PanelHeight() ? small : PanelHeight();
    tiling_.block[kY] = EvenPart(tiling_.extents[kY], rows);
    // Rows a power of two apart would compete for the same cache sets.
    const int64_t line = kCacheLine / panel_narrowest_;
    tiling_.panel_stride = tiling_.tile[kY] > 1 ? cols : RoundUp(cols, 2 * line) + line;
    for (size_t slot = 0; slot < uses_.size(); ++slot) {
      if (PanelAxis(slot) != panel_axis_) continue;
      tiling_.walks[slot].panel = tiling_.panel_bytes;
      tiling_.panel_bytes +=
          RoundUp(tiling_.block[kY] * tiling_.panel_stride * uses_[slot].size, kCacheLine);
    }
  }

  // Routines go row by row only where rows are long enough. Otherwise they take a tile as one row.
  void MarkRepeats() {
    const bool by_rows = tiling_.tile[kY] == 1 ||
                         (tiling_.tile[kX] == tiling_.extents[kX] && tiling_.tile[kX] >= kGranule);
    tiling_.spreads_repeat =
        tiling_.mode == Mode::kRow || (tiling_.mode == Mode::kSegments && by_rows);
    for (Walk& walk : tiling_.walks) {
      walk.repeats = walk.padded == 0 && !walk.outside && walk.strides[kX] == 0 &&
                     (by_rows || walk.strides[kY] == 0);
    }
  }

  void ChooseShares(int cost) {
    const int64_t blocks = tiling_.block_count;
    const int wanted = SharesFor(points_ * cost);
    tiling_.shares = static_cast<int>(std::min<int64_t>(wanted, blocks));
    if (wanted == 1 || panel_axis_ != kNoAxis) return;
    // Dividing a block costs a hand-off for every pass, so it is for when blocks do not go round.
    const auto within = static_cast<int>(std::min<int64_t>(
        SharesFor(points_ * cost / static_cast<double>(blocks)), tiling_.tiles_per_block));
    if (within > 1 && 8 * blocks < int64_t{7} * within * DivideUp(blocks, tiling_.shares)) {
      tiling_.shares = within;
      tiling_.shares_blocks = true;
    }
  }

  void PlanTraffic(const Use& use, Walk& walk) const {
    if (use.level != Level::kElement || walk.strides[kX] != 1) return;
    const bool dense = walk.strides[kY] == tiling_.extents[kX];
    if (use.opcode == Opcode::kStore) {
      // Gathers wait for their reads, and ordinary stores would add reads of their own.
      const bool gathers = std::ranges::count(uses_, Opcode::kGather, &Use::opcode) > 0;
      walk.streams = !use.in_place && (dense || tiling_.extents[kX] >= kLongRun) &&
                     (gathers ? ExceedsCache : IsWorthStreaming)(points_ * use.size);
    } else if (use.opcode == Opcode::kLoad) {
      walk.lookahead = Lookahead(walk);
    }
  }

  // Rows that stay in the cache from pass to pass look to the next block, others to the next tile.
  int64_t Lookahead(const Walk& walk) const {
    constexpr int64_t kCachedRow = 32 << 10;
    if (tiling_.mode == Mode::kColumns) return tiling_.tile[kY] * walk.strides[kY];
    if (tiling_.mode == Mode::kRow && !kept_.empty() &&
        tiling_.tiles_per_block * tiling_.pitch <= kCachedRow) {
      return walk.strides[reduced_.size()];
    }
    if (tiling_.tile[kX] < tiling_.block[kX]) return tiling_.tile[kX];
    if (tiling_.mode == Mode::kMap && tiling_.tile[kY] == tiling_.extents[kY]) {
      return walk.strides[kY + 1];
    }
    return tiling_.tile[kY] * walk.strides[kY];
  }

  const Geometry& geometry_;
  const Demands& demands_;
  std::span<const Use> uses_;
  // Axes of the geometry, fastest first.
  op::Dims reduced_;
  op::Dims kept_;
  op::Dims order_;
  int panel_axis_ = kNoAxis;
  int64_t panel_element_bytes_ = 0;
  int64_t panel_narrowest_ = kMaxElementSize;
  int64_t tile_elements_;
  bool folds_in_place_ = false;
  double points_ = 1;
  Tiling tiling_;
};

}  // namespace

Interval InRange(AxisPad pad, int64_t extent) {
  if (pad.mode == PadMode::kNone) return {0, extent};
  if (pad.step == 0) return {0, pad.InRange(pad.start) ? extent : 0};
  if (pad.step < 0) {
    pad.start = pad.length - 1 - pad.start;
    pad.step = -pad.step;
  }
  const auto first_at = [&](int64_t j) {
    return pad.start >= j ? 0 : std::min(DivideUp(j - pad.start, pad.step), extent);
  };
  return {first_at(0), first_at(pad.length)};
}

bool IsPadded(const Access& access) {
  const auto pads = [](const AxisPad& pad) { return pad.mode != PadMode::kNone; };
  return access.outside || std::ranges::any_of(access.pads, pads);
}

std::vector<Use> UsesOf(const Program& program) {
  const bool in_place = std::ranges::any_of(program.instructions, &Instruction::aliased);
  std::vector<Use> uses(program.access_count);
  for (const Instruction& instruction : program.instructions) {
    const Opcode opcode = instruction.opcode;
    if (opcode == Opcode::kScalar || opcode == Opcode::kApply || opcode == Opcode::kReduce)
      continue;
    uses[instruction.slot] = {opcode, instruction.level, op::SizeOf(instruction.dtype), in_place};
  }
  return uses;
}

Tiling MakeTiling(const Geometry& geometry, const Demands& demands) {
  return Tiler(geometry, demands).Build();
}

// A core of AMD's shares 32 MiB, and writes there up to twice as fast as past it.
bool IsWorthStreaming(double bytes) {
  return ExceedsCache(__builtin_cpu_is("amd") ? bytes / 3.5 : bytes);
}

bool ExceedsCache(double bytes) { return bytes >= static_cast<double>(kCachedBytes); }

}  // namespace opzero::host
