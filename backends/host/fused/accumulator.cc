#include "backends/host/fused/accumulator.h"

#include <cstring>

#include "backends/host/loops/bits.h"

namespace opzero::host {
namespace {

// A level of the tree takes 32 of the level below; the top takes any number.
constexpr int kFanBits = 5;

constexpr int64_t TilesPerEntry(int level) { return int64_t{1} << (kFanBits * level); }

void RunInto(const Loop& combine, std::byte* partial, Source source, int64_t count,
             bool squares = false) {
  const Source so_far{partial, kGranule * combine.out_size};
  Operands operands{.out = partial, .in = {so_far, source}, .ahead = {partial, 0}};
  if (squares) operands.in = {source, source, so_far};
  combine.Run(operands, count);
}

}  // namespace

Accumulator::Accumulator(const Reduction& reduction, const Tiling& tiling, std::byte* registers,
                         int64_t width)
    : reduction_(reduction),
      mode_(tiling.mode),
      single_tile_(mode_ != Mode::kColumns && tiling.tiles_per_block == 1),
      adds_runs_(tiling.adds_runs),
      group_(tiling.group),
      width_(width * group_),
      height_(mode_ == Mode::kColumns && !adds_runs_ ? tiling.tile[kY] : 1),
      count_(RoundUp(width_ * height_, kGranule)),
      register_bytes_(reduction.size * tiling.pitch),
      result_(registers + reduction.place * tiling.pitch),
      spare_(registers + reduction.work_place * tiling.pitch) {}

void Accumulator::Add(Value value, const Tile& tile, int64_t tiles_before) const {
  if (mode_ == Mode::kColumns) {
    if (tiles_before == 0) Reset(Partial(0));
    if (adds_runs_) {
      AddRows(value, tile);
    } else {
      Take(value.source(), tile.count());
    }
    return Carry(tiles_before);
  }
  const std::byte* elements = value.data;
  if (value.repeats()) {
    Fill(spare_, elements, tile.count(), reduction_.intake.size);
    elements = spare_;
  }
  if (mode_ == Mode::kSegments) {
    reduction_.intake.fold(result_, elements, tile.rows, tile.cols);
  } else {
    reduction_.intake.fold(result_, elements, kLoneRun, tile.count());
  }
  AddSums(1, tiles_before);
}

void Accumulator::AddSums(int64_t rows, int64_t tiles_before) const {
  if (mode_ == Mode::kRow && rows > 1) {
    std::memcpy(spare_, result_, rows * reduction_.size);
    reduction_.fold(result_, spare_, kLoneRun, rows);
  }
  if (single_tile_) return;
  if (tiles_before == 0) Reset(Partial(0));
  Combine(Partial(0), InRegister(result_, 1, reduction_.size).source(), count_);
  Carry(tiles_before);
}

void Accumulator::Carry(int64_t tiles_before) const {
  const int64_t tiles = tiles_before + 1;
  for (int level = 1; level < kAccumulatorLevels; ++level) {
    if ((tiles & (TilesPerEntry(level) - 1)) != 0) break;
    if (tiles == TilesPerEntry(level)) Reset(Partial(level));
    Combine(Partial(level), {Partial(level - 1), kGranule * reduction_.size}, count_);
    Reset(Partial(level - 1));
  }
}

std::byte* Accumulator::Finish(int64_t tiles) const {
  if (single_tile_) return result_;
  const int size = reduction_.size;
  for (int level = 1; level < kAccumulatorLevels && tiles >= TilesPerEntry(level); ++level) {
    Combine(Partial(0), {Partial(level), kGranule * size}, count_);
  }
  if (height_ * group_ == 1) return Partial(0);
  if (height_ > 1) Transpose({spare_, height_, Partial(0), width_, width_, height_}, size);
  reduction_.fold(result_, height_ > 1 ? spare_ : Partial(0), width_ / group_, height_ * group_);
  return result_;
}

void Accumulator::AddRows(Value value, const Tile& tile) const {
  const Intake& intake = reduction_.intake;
  const int64_t row_advance = value.dense() ? tile.cols * intake.size : value.row_advance;
  if (tile.cols < kGranule) {
    for (int64_t y = 0; y < tile.rows; ++y) {
      Take({value.data + y * row_advance, value.advance}, tile.cols);
    }
    return;
  }
  intake.add_runs(reinterpret_cast<float*>(Partial(0)), value.data, row_advance, tile.rows,
                  tile.cols);
}

void Accumulator::Take(Source elements, int64_t count) const {
  RunInto(reduction_.intake.combine, Partial(0), elements, count, reduction_.intake.squares);
}

void Accumulator::Reset(std::byte* partial) const {
  Fill(partial, reinterpret_cast<const std::byte*>(&reduction_.identity), count_, reduction_.size);
}

void Accumulator::Combine(std::byte* partial, Source source, int64_t count) const {
  RunInto(reduction_.combine, partial, source, count);
}

}  // namespace opzero::host
