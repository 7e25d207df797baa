#include "backends/host/fused/interpreter.h"

#include <algorithm>
#include <cstring>

#include "backends/host/fused/accumulator.h"
#include "opdev/graph/element.h"

namespace opzero::host {
namespace {

int64_t ValueBytes(const Schedule& schedule) {
  return RoundUp(schedule.value_count * int64_t{sizeof(Value)}, kCacheLine);
}

int64_t KeptBytes(const Schedule& schedule, const Tiling& tiling) {
  return schedule.kept_bytes * tiling.pitch * tiling.tiles_per_block;
}

float Widen(const std::byte* element, Form form) {
  return form == Form::kFloat16
             ? element::Cast<float>(*reinterpret_cast<const element::Half*>(element))
             : element::Cast<float>(*reinterpret_cast<const element::BFloat16*>(element));
}

}  // namespace

int64_t Interpreter::ScratchBytes(const Schedule& schedule, const Tiling& tiling) {
  return ValueBytes(schedule) + schedule.register_bytes * tiling.pitch +
         KeptBytes(schedule, tiling) + tiling.panel_bytes;
}

Interpreter::Interpreter(const Schedule& schedule, const Tiling& tiling,
                         std::span<const Walk> walks, const KernelArguments& arguments,
                         std::byte* scratch)
    : schedule_(schedule),
      tiling_(tiling),
      walks_(walks),
      arguments_(arguments),
      values_(reinterpret_cast<Value*>(scratch)),
      registers_(scratch + ValueBytes(schedule)),
      kept_(Register(schedule.register_bytes)),
      panels_(kept_ + KeptBytes(schedule, tiling)),
      next_gathered_{registers_, 0} {}

void Interpreter::RunUniformSteps() {
  static constexpr Tile kOrigin{.at = {}, .rows = 1, .cols = 1};
  RunSteps(schedule_.uniform_steps, kOrigin);
}

void Interpreter::RunRowSteps(const Stage& stage, const Block& block) {
  if (!stage.row_steps.empty()) RunSteps(stage.row_steps, RowTile(block));
}

void Interpreter::RunPass(const Stage& stage, const Block& block, Range tiles) {
  if (stage.element_steps.empty()) return;
  stage_ = &stage;
  block_ = &block;
  width_ = RowTile(block).count();
  if (tiling_.panel_bytes != 0) FillPanels(block);
  for (const Spread& spread : stage.spreads) values_[spread.value] = SpreadValue(spread, block);
  Cursor cursor(tiling_.rank, block.first.at, block.end, tiling_.tile, tiles.first);
  tiles_done_ = 0;
  do {
    RunSteps(stage.element_steps, cursor.tile());
  } while (++tiles_done_ < tiles.count && cursor.Advance());
  for (const Reduction& reduction : stage.reductions) {
    std::byte* result = Accumulator(reduction, tiling_, registers_, width_).Finish(tiles_done_);
    values_[reduction.value] = InRegister(result, width_, reduction.size);
  }
}

void Interpreter::Adopt(const Interpreter& leader) {
  std::memcpy(values_, leader.values_, ValueBytes(schedule_));
}

int64_t Interpreter::SavedBytes(const Schedule& schedule, const Tiling& tiling) {
  size_t most = 0;
  for (const Stage& stage : schedule.stages) most = std::max(most, stage.reductions.size());
  const int64_t width = tiling.mode == Mode::kColumns ? tiling.tile[kX] : 1;
  return static_cast<int64_t>(most) * RoundUp(width, kGranule) * kMaxElementSize;
}

void Interpreter::SaveResults(const Stage& stage, const Block& block, std::byte* saved) const {
  const int64_t count = RoundUp(RowTile(block).count(), kGranule);
  for (const Reduction& reduction : stage.reductions) {
    std::memcpy(saved, values_[reduction.value].data, count * reduction.size);
    saved += count * kMaxElementSize;
  }
}

void Interpreter::MergeResults(const Stage& stage, const Block& block, const std::byte* saved,
                               bool first) {
  const int64_t width = RowTile(block).count();
  const int64_t count = RoundUp(width, kGranule);
  for (const Reduction& reduction : stage.reductions) {
    std::byte* total = Register(reduction.place);
    const int64_t advance = kGranule * reduction.size;
    if (first) {
      std::memcpy(total, saved, count * reduction.size);
    } else {
      reduction.combine.Run({.out = total, .in = {{{total, advance}, {saved, advance}}}}, count);
    }
    values_[reduction.value] = InRegister(total, width, reduction.size);
    saved += count * kMaxElementSize;
  }
}

std::byte* Interpreter::Destination(const Step& step) const {
  if (!step.kept) return Register(step.place);
  return kept_ + (step.place * tiling_.tiles_per_block + tiles_done_ * step.size) * tiling_.pitch;
}

Tile Interpreter::RowTile(const Block& block) const {
  return {.at = block.first.at,
          .rows = tiling_.mode == Mode::kSegments ? block.first.rows : 1,
          .cols = tiling_.mode == Mode::kColumns ? block.first.cols / tiling_.group : 1};
}

void Interpreter::FillPanels(const Block& block) {
  for (size_t slot = 0; slot < walks_.size(); ++slot) {
    const Walk& walk = walks_[slot];
    if (walk.panel == kNoPanel) continue;
    const Plane from = PlaneOf(walk, arguments_.addresses[slot], block.first);
    Transpose({panels_ + walk.panel, tiling_.panel_stride, from.data, from.x_stride,
               block.first.rows, block.first.cols},
              walk.size);
  }
}

Value Interpreter::SpreadValue(const Spread& spread, const Block& block) const {
  const Value& from = values_[spread.from];
  if (from.repeats() || tiling_.tile[kY] * tiling_.group == 1) return from;
  const bool columns = tiling_.mode == Mode::kColumns;
  Plane plane{const_cast<std::byte*>(from.data), columns ? 1 : 0, columns ? 0 : 1};
  const Tile tile{.rows = std::min(block.first.rows, tiling_.tile[kY]), .cols = block.first.cols};
  std::byte* reg = Register(spread.place);
  if (tiling_.group > 1) {
    Copy({plane.data, 0, 1}, {.rows = width_, .cols = tiling_.group}, spread.size, reg);
    plane.data = reg;
  }
  if (spread.for_chains && tile.rows > 1 && tile.cols >= kGranule) {
    return ReadRows(plane, tile, spread.size, reg);
  }
  if (tiling_.group == 1) return Copy(plane, tile, spread.size, reg);
  const int64_t row_bytes = tile.cols * spread.size;
  for (int64_t y = 1; y < tile.rows; ++y) std::memcpy(reg + y * row_bytes, reg, row_bytes);
  return InRegister(reg, tile.count(), spread.size);
}

void Interpreter::RunSteps(std::span<const Step> steps, const Tile& tile) {
  for (const Step& step : steps) {
    Value& value = values_[step.value];
    switch (step.action) {
      case Action::kScalar:
        std::memcpy(Destination(step), &arguments_.scalars[step.slot], sizeof(op::ScalarBits));
        value = InRegister(Destination(step), 1, step.size);
        break;
      case Action::kLoad:
        value = Load(step, tile);
        break;
      case Action::kGather:
        value = Gather(step, tile);
        break;
      case Action::kIndex:
        value = Positions(walks_[step.slot], tile, Destination(step));
        break;
      case Action::kInside:
        value = Insides(walks_[step.slot], tile, Destination(step));
        break;
      case Action::kLoop:
        value = Compute(step, tile);
        break;
      case Action::kChain:
        value = RunChain(step, tile);
        break;
      case Action::kRecall:
        value = {Destination(step), AdvanceOf(step.size), false, false};
        break;
      case Action::kAccumulate:
        Accumulator(stage_->reductions[step.slot], tiling_, registers_, width_)
            .Add(values_[step.args[0]], tile, tiles_done_);
        break;
    }
  }
}

[[gnu::always_inline]] inline Value Interpreter::Load(const Step& step, const Tile& tile) const {
  const Walk& walk = walks_[step.slot];
  void* address = arguments_.addresses[step.slot];
  std::byte* reg = Register(step.place);
  if (walk.padded != 0 || walk.outside) {
    const std::byte* fill = step.args[0] == kNoValue ? nullptr : values_[step.args[0]].data;
    const Value value = ReadPadded(walk, address, tile, fill, reg);
    if (!step.copies || !value.exact) return value;
    std::memcpy(reg, value.data, tile.count() * step.size);
    return InRegister(reg, tile.count(), step.size);
  }
  if (walk.panel != kNoPanel) {
    const int64_t row = (tile.at[kY] - block_->first.at[kY]) * tiling_.panel_stride;
    return Read({panels_ + walk.panel + row * step.size, 1, tiling_.panel_stride}, tile, step.size,
                reg);
  }
  const Plane plane = PlaneOf(walk, address, tile);
  if (step.for_gathers) return ReadIndices(plane, tile, step.size, reg);
  if (step.for_chains || walk.chained) return ReadRows(plane, tile, step.size, reg);
  return step.copies ? Copy(plane, tile, step.size, reg) : Read(plane, tile, step.size, reg);
}

Value Interpreter::Gather(const Step& step, const Tile& tile) {
  const Walk& walk = walks_[step.slot];
  void* address = arguments_.addresses[step.slot];
  const Value& indices = values_[step.args[0]];
  if (step.index_size == kKeySize) {
    return host::Gather(walk, address, tile, {indices, kKeySize, nullptr, Ahead(step, tile)},
                        Destination(step));
  }
  if (!indices.dense()) {
    const int64_t later_rows = tiling_.extents[kY] - tile.at[kY] - tile.rows;
    return host::Gather(walk, address, tile,
                        {indices, step.index_size, arguments_.fault, {}, later_rows},
                        Destination(step));
  }
  // Where whole rows are gathered, only the next index tells which one comes next.
  if (indices.repeats() && walk.strides[kX] == 1 && step.prefetch != kNoSlot &&
      tile.at[kY] + 1 < tiling_.extents[kY]) {
    if (const Walk& load = walks_[step.prefetch]; load.padded == 0 && !load.outside) {
      const std::byte* next = PlaneOf(load, arguments_.addresses[step.prefetch], tile).data +
                              load.strides[kY] * load.size;
      const int64_t index = load.size == 4 ? *reinterpret_cast<const int32_t*>(next)
                                           : *reinterpret_cast<const int64_t*>(next);
      if (index >= 0 && index < walk.gather.length) {
        const int64_t shift = index * walk.gather.stride + walk.strides[kY];
        next_gathered_ = {PlaneOf(walk, address, tile).data + shift * walk.size,
                          AdvanceOf(walk.size)};
      }
    }
  }
  return host::Gather(walk, address, tile, {indices, step.index_size, arguments_.fault},
                      Destination(step));
}

[[gnu::always_inline]] inline Value Interpreter::Compute(const Step& step, const Tile& tile) const {
  Operands operands{.out = Destination(step), .ahead = Ahead(step, tile)};
  bool repeats = !step.kept;
  bool exact = false;
  bool even_rows = true;
  for (int i = 0; i < step.loop.arity; ++i) {
    const Value& arg = values_[step.args[i]];
    if (!arg.dense()) return RunChain(step, tile);
    operands.in[i] = arg.source();
    repeats &= arg.repeats();
    exact |= arg.exact;
    even_rows &= arg.even_rows;
  }
  const Value result{operands.out, AdvanceOf(repeats ? 0 : step.size), false, even_rows};
  if (step.slot != kNoSlot) {
    Store(step, tile, operands, exact);
  } else if (exact) {
    step.loop.Run(operands, tile.count());
  } else {
    step.loop.function(operands, repeats ? 1 : DivideUp(tile.count(), kGranule));
  }
  return result;
}

Value Interpreter::RunChain(const Step& step, const Tile& tile) const {
  std::array<Link, kMostLinks> links;
  std::array<float, kMostLinks> widened;
  bool dense = true;
  bool repeats = !step.kept && step.slot == kNoSlot;
  const size_t count = step.terms.size();
  for (size_t i = 0; i < count; ++i) {
    const Term& term = step.terms[i];
    Link& link = links[i];
    link.code = CodeOf(term.operation, term.form);
    if (term.value == kNoValue) continue;
    const Value& value = values_[term.value];
    link.data = value.data;
    link.row_advance = value.dense() ? tile.cols * (value.advance / kGranule) : value.row_advance;
    dense &= value.dense();
    repeats &= value.repeats();
    if (!value.repeats()) continue;
    link.code = CodeOf(term.operation, Form::kRepeated);
    if (term.form == Form::kFloat32) continue;
    widened[i] = Widen(value.data, term.form);
    link.data = reinterpret_cast<const std::byte*>(&widened[i]);
  }
  repeats &= dense;

  std::byte* reg = Destination(step);
  Chain chain{.links = {links.data(), count},
              .out = reg,
              .row_advance = tile.cols * step.size,
              .form = step.form,
              .ahead = Ahead(step, tile),
              .rows = tile.rows,
              .cols = tile.cols};
  const Walk* walk = step.slot == kNoSlot ? nullptr : &walks_[step.slot];
  const Plane to = walk == nullptr ? Plane{reg, 1, tile.cols}
                                   : PlaneOf(*walk, arguments_.addresses[step.slot], tile);
  const bool rows_apart = !to.IsDense(tile);
  bool direct = walk != nullptr && tile.count() >= kGranule &&
                (!rows_apart || (to.x_stride == 1 && tile.cols >= kGranule));
  if (dense && !(direct && rows_apart)) {
    // Less than a granule is always in a register, which has room to spare.
    chain.rows = 1;
    chain.cols = repeats ? kGranule : std::max(tile.count(), kGranule);
  }
  if (direct && (walk->in_place || walk->streams)) {
    const int64_t row_advance = chain.rows == 1 ? 0 : to.y_stride * step.size;
    const bool on_lines = (reinterpret_cast<uintptr_t>(to.data) | row_advance) % kCacheLine == 0;
    direct = VisitsOnce(chain.rows, chain.cols) && (!walk->streams || on_lines);
  }
  if (direct) {
    chain.out = to.data;
    chain.row_advance = to.y_stride * step.size;
    chain.stream = walk->streams;
  }
  schedule_.chain(chain);
  const Value result{reg, AdvanceOf(repeats ? 0 : step.size), false, repeats};
  if (walk == nullptr || direct) return result;
  if (rows_apart) {
    Write(to, tile, step.size, reg);
  } else {
    step.copy.Run(
        {.out = to.data, .in = {result.source()}, .ahead = {reg, 0}, .stream = walk->streams},
        tile.count());
  }
  return result;
}

[[gnu::always_inline]] inline void Interpreter::Store(const Step& step, const Tile& tile,
                                                      Operands& operands, bool exact) const {
  const Walk& walk = walks_[step.slot];
  const Plane to = PlaneOf(walk, arguments_.addresses[step.slot], tile);
  const int64_t count = tile.count();
  if (to.IsDense(tile) && count >= kGranule) {
    operands.out = to.data;
    operands.stream = walk.streams;
    step.loop.Run(operands, count);
    return;
  }
  step.loop.Run(operands, exact ? count : RoundUp(count, kGranule));
  Write(to, tile, step.size, operands.out);
}

[[gnu::always_inline]] inline Source Interpreter::Ahead(const Step& step, const Tile& tile) const {
  for (const int32_t slot : {step.prefetch, step.other_prefetch}) {
    if (slot == kNoSlot || walks_[slot].lookahead == 0) continue;
    const Walk& walk = walks_[slot];
    return {PlaneOf(walk, arguments_.addresses[slot], tile).data + walk.lookahead * walk.size,
            kGranule * walk.size};
  }
  return next_gathered_;
}

}  // namespace opzero::host
