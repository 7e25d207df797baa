#include "backends/host/families/query_tile.h"

#include <limits>

namespace opzero::host {

QueryTile::QueryTile(const AttentionLaunch& launch, const QueryRows& rows, Memory& memory)
    : launch_(launch),
      call_(launch.call),
      rows_(rows),
      memory_(memory),
      transposed_(rows.count > kMostUntransposedRows || call_.drops()),
      lanes_(transposed_ ? RoundUp(rows.count, kGranule) : rows.count),
      queries_{memory.queries.data(), StrideFor(transposed_ ? lanes_ : call_.key_size)},
      sums_{memory.sums.data(), StrideFor(transposed_ ? lanes_ : call_.value_size)},
      scores_{memory.scores.data(), StrideFor(transposed_ ? lanes_ : kKeyBlock)},
      blocks_(launch, rows, transposed_, memory.blocks) {
  const FloatRows queries =
      transposed_ ? FloatRows{memory.heads.data(), StrideFor(call_.key_size)} : queries_;
  rows.Load(queries, launch, call_.query, call_.key_size);
  if (transposed_) {
    queries.From(rows.count, 0).Clear(lanes_ - rows.count);
    TransposeRows(queries_, queries, {lanes_, call_.key_size});
  }
  sums_.Clear(transposed_ ? call_.value_size : rows.count);
  // Not minus infinity, from which a hidden key's score could not be subtracted.
  memory.maxima.fill(std::numeric_limits<float>::lowest());
  memory.totals.fill(0);
}

void QueryTile::Attend(int64_t part, int64_t parts) {
  const Range keys = blocks_.keys();
  // Blocks in turn, since the visible keys of a padded cache all come first.
  for (int64_t at = part * kKeyBlock; at < keys.count; at += parts * kKeyBlock) {
    const KeyBlock block = blocks_.Load(keys.first + at);
    if (block.count > 0) transposed_ ? AttendByColumns(block) : AttendByRows(block);
  }
}

SoftmaxStep QueryTile::StepOf(const KeyBlock& block, Range lanes, int64_t keys) const {
  return {.scores = scores_.From(0, lanes.first),
          .bias = ColumnsFrom(block.bias, lanes.first),
          .kept = ColumnsFrom(block.kept, lanes.first),
          .sums = sums_.From(0, lanes.first),
          .maxima = &memory_.maxima[lanes.first],
          .totals = &memory_.totals[lanes.first],
          .scale = call_.scale,
          .queries = lanes.count,
          .keys = keys,
          .value_size = call_.value_size};
}

FloatRows QueryTile::LoadKeys(const KeyBlock& block) const {
  const FloatRows keys = {memory_.heads.data(), StrideFor(call_.key_size)};
  blocks_.LoadHeads(keys, call_.key, block, call_.key_size);
  return keys;
}

FloatRows QueryTile::LoadValues(const KeyBlock& block) const {
  const FloatRows values = {memory_.heads.data(), StrideFor(call_.value_size)};
  blocks_.LoadHeads(values, call_.value, block, call_.value_size);
  block.ClearHidden(values);
  return values;
}

void QueryTile::AttendByRows(const KeyBlock& block) {
  scores_.Clear(lanes_);
  AddCachedDots(scores_, queries_, LoadKeys(block), {lanes_, block.count}, call_.key_size);
  launch_.softmax.step_rows(StepOf(block, {0, lanes_}, block.count));
  AddCachedProduct(sums_, Factors::RowsOf(scores_), LoadValues(block), {lanes_, call_.value_size},
                   block.count);
}

void QueryTile::AttendByColumns(const KeyBlock& block) {
  const Factors keys = Factors::RowsOf(LoadKeys(block));
  block.ForEachStrip(lanes_, [&](Range lanes, int64_t count) {
    AddCachedProduct(scores_.From(0, lanes.first), keys, queries_.From(0, lanes.first),
                     {count, lanes.count}, call_.key_size, /*fresh=*/true);
    launch_.softmax.step_columns(StepOf(block, lanes, count));
  });
  const Factors values = Factors::ColumnsOf(LoadValues(block));
  block.ForEachStrip(lanes_, [&](Range lanes, int64_t count) {
    AddCachedProduct(sums_.From(0, lanes.first), values, scores_.From(0, lanes.first),
                     {call_.value_size, lanes.count}, count);
  });
}

RowSums QueryTile::Finish() const {
  FloatRows sums = sums_;
  if (transposed_) {
    sums = {memory_.heads.data(), StrideFor(call_.value_size)};
    TransposeRows(sums, sums_, {call_.value_size, lanes_});
  }
  return {memory_.maxima.data(), memory_.totals.data(), sums};
}

}  // namespace opzero::host
