#include "backends/host/fused/interpreter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/host/fused/accumulator.h"
#include "backends/host/loops/bits.h"

namespace opzero::host {
namespace {

int64_t ValueBytes(const Schedule& schedule) {
  return RoundUp(schedule.value_count * int64_t{sizeof(Value)}, kCacheLine);
}

int64_t KeptBytes(const Schedule& schedule, const Tiling& tiling) {
  return schedule.kept_bytes * tiling.pitch * tiling.tiles_per_block;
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
  std::byte* reg = Register(spread.place);
  if (from.repeats()) {
    if (tiling_.spreads_repeat) return from;
    std::memcpy(reg, from.data, spread.size);
    return InRegister(reg, 1, spread.size);
  }
  if (tiling_.tile[kY] * tiling_.group == 1) return from;
  const bool columns = tiling_.mode == Mode::kColumns;
  Plane plane{const_cast<std::byte*>(from.data), columns ? 1 : 0, columns ? 0 : 1};
  const Tile tile{.rows = std::min(block.first.rows, tiling_.tile[kY]), .cols = block.first.cols};
  if (tiling_.group > 1) {
    Copy({plane.data, 0, 1}, {.rows = width_, .cols = tiling_.group}, spread.size, reg);
    plane.data = reg;
  }
  if (spread.for_routines && tile.rows > 1 && tile.cols >= kGranule) {
    return ReadRows(plane, tile, spread.size, tiling_.spreads_repeat, reg);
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
        value = Compute(step, tile, Ahead(step, tile));
        break;
      case Action::kRoutine:
        if (IsPlainLoop(step.routine, tile)) {
          value = Compute(step.routine.results[0], tile, Ahead(step, tile));
        } else {
          RunRoutine(step, tile);
        }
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
  if (step.for_routines || walk.in_runs) return ReadRows(plane, tile, step.size, walk.repeats, reg);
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

[[gnu::always_inline]] inline Value Interpreter::Compute(const Step& step, const Tile& tile,
                                                         Source ahead) const {
  Operands operands{.out = Destination(step), .ahead = ahead};
  bool repeats = !step.kept;
  bool exact = false;
  bool even_rows = true;
  for (int i = 0; i < step.loop.arity; ++i) {
    const Value& arg = values_[step.args[i]];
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

bool Interpreter::IsPlainLoop(const Routine& routine, const Tile& tile) const {
  if (!routine.is_one_step) return false;
  const Step& step = routine.results[0];
  return std::ranges::all_of(
             routine.inputs,
             [&](const Routine::Input& input) { return values_[input.value].dense(); }) &&
         (!step.stores() ||
          PlaneOf(walks_[step.slot], arguments_.addresses[step.slot], tile).IsDense(tile));
}

void Interpreter::RunRoutine(const Step& step, const Tile& tile) const {
  const Routine& routine = step.routine;
  const auto& [loop, repeating] = tiling_.routines[routine.number];
  const size_t result_count = routine.results.size();
  std::array<Stream, kMostStreams> streams;
  bool is_one_row = true;
  for (size_t i = 0; i < routine.inputs.size(); ++i) {
    const Value& value = values_[routine.inputs[i].value];
    const int32_t size = routine.inputs[i].size;
    Stream& stream = streams[result_count + i];
    stream = {value.data, value.dense() ? tile.cols * size : value.row_advance};
    if ((repeating >> i & 1) != 0) {
      if (value.dense() && value.repeats()) stream.row_advance = 0;
      is_one_row &= stream.row_advance == 0;
      continue;
    }
    is_one_row &= value.dense();
    // What repeats only by chance lies in a register of this thread's.
    if (value.repeats()) Fill(const_cast<std::byte*>(value.data), value.data, tile.count(), size);
  }

  const Source ahead = Ahead(step, tile);
  Sweep sweep = {streams.data(), tile.rows, tile.cols, ahead.data, ahead.advance / kGranule, 0};
  uint32_t waiting = 0;  // A bit for each result that the loop does not finish.
  for (size_t i = 0; i < result_count; ++i) {
    const Step& result = routine.results[i];
    if (result.action == Action::kAccumulate) {
      streams[i] = {Register(stage_->reductions[result.slot].place), result.size};
      is_one_row &= tiling_.mode == Mode::kRow;
      waiting |= 1U << i;
      continue;
    }
    streams[i] = {Destination(result), tile.cols * result.size};
    values_[result.value] = {streams[i].data, AdvanceOf(result.size), false, false};
    waiting |= uint32_t{tile.count() == 1} << i;
    if (!result.stores()) continue;
    const Walk& walk = walks_[result.slot];
    const Plane to = PlaneOf(walk, arguments_.addresses[result.slot], tile);
    const int64_t row_advance = tile.rows == 1 ? 0 : to.y_stride * result.size;
    bool direct =
        to.IsDense(tile) ? tile.count() >= kGranule : to.x_stride == 1 && tile.cols >= kGranule;
    if (direct && walk.streams) {
      const bool is_whole = is_one_row && result_count == 1 && to.IsDense(tile);
      const int64_t row_bytes =
          is_whole || tile.rows == 1 ? tile.count() * result.size : row_advance;
      direct = (reinterpret_cast<uintptr_t>(to.data) | row_bytes) % kCacheLine == 0;
      sweep.streamed |= uint32_t{direct} << i;
    }
    waiting |= uint32_t{!direct} << i;
    if (!direct) continue;
    streams[i] = {to.data, row_advance};
    is_one_row &= to.IsDense(tile);
  }
  if (is_one_row) {
    // Less than a granule is always in a register, which has room to spare.
    sweep.rows = 1;
    sweep.cols = tile.count();
  }
  const int64_t rows = sweep.rows;
  loop->Run(sweep);
  for (; waiting != 0; waiting &= waiting - 1) {
    const Step& result = routine.results[std::countr_zero(waiting)];
    if (result.action == Action::kAccumulate) {
      Accumulator(stage_->reductions[result.slot], tiling_, registers_, width_)
          .AddSums(rows, tiles_done_);
    } else if (result.stores()) {
      StoreRegister(result, tile);
    } else {
      values_[result.value] = InRegister(Destination(result), 1, result.size);
    }
  }
}

void Interpreter::StoreRegister(const Step& result, const Tile& tile) const {
  const Walk& walk = walks_[result.slot];
  const Plane to = PlaneOf(walk, arguments_.addresses[result.slot], tile);
  const Value& value = values_[result.value];
  if (!to.IsDense(tile)) return Write(to, tile, result.size, value.data);
  result.copy.Run(
      {.out = to.data, .in = {value.source()}, .ahead = {value.data, 0}, .stream = walk.streams},
      tile.count());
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
