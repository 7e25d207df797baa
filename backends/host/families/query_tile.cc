#include "backends/host/families/query_tile.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace opzero::host {

QueryTile::QueryTile(const AttentionLaunch& launch, const QueryRows& rows, Memory& memory)
    : launch_(launch),
      call_(launch.call),
      rows_(rows),
      memory_(memory),
      transposed_(rows.count > kMostUntransposedRows),
      lanes_(transposed_ ? RoundUp(rows.count, kGranule) : rows.count),
      queries_{memory.queries.data(), StrideFor(transposed_ ? lanes_ : call_.key_size)},
      sums_{memory.sums.data(), StrideFor(transposed_ ? lanes_ : call_.value_size)},
      scores_{memory.scores.data(), StrideFor(transposed_ ? lanes_ : kKeyBlock)},
      bias_{memory.bias.data(), StrideFor(kKeyBlock)} {
  const FloatRows queries =
      transposed_ ? FloatRows{memory.heads.data(), StrideFor(call_.key_size)} : queries_;
  for (int64_t row = 0; row < rows.count; ++row) {
    LoadPadded(queries.From(row, 0), rows.In(launch, call_.query, row), {1, call_.key_size});
    if (call_.bias.present()) memory.bias_rows[row] = rows.In(launch, call_.bias, row);
    if (call_.mask.present()) memory.mask_rows[row] = rows.In(launch, call_.mask, row);
  }
  if (transposed_) {
    queries.From(rows.count, 0).Clear(lanes_ - rows.count);
    bias_.From(rows.count, 0).Clear(lanes_ - rows.count);
    TransposeRows(queries_, queries, {lanes_, call_.key_size});
  }
  sums_.Clear(transposed_ ? call_.value_size : rows.count);
  // Not minus infinity, from which a hidden key's score could not be subtracted.
  memory.maxima.fill(std::numeric_limits<float>::lowest());
  memory.totals.fill(0);
}

uint64_t QueryTile::LoadBias(int64_t first, int64_t count) const {
  for (int64_t row = 0; row < rows_.count; ++row) {
    float* bias = bias_[row];
    if (call_.bias.present()) {
      LoadPadded(bias_.From(row, 0), memory_.bias_rows[row].From(0, first), {1, count});
    } else {
      std::fill_n(bias, kKeyBlock, 0.0F);
    }
    if (!call_.mask.present()) continue;
    const Matrix mask = memory_.mask_rows[row].From(0, first);
    for (int64_t key = 0; key < count; ++key) {
      const bool hidden = mask.data[key * mask.col_stride] != std::byte{0};
      bias[key] = hidden ? -std::numeric_limits<float>::infinity() : bias[key];
    }
  }
  return launch_.softmax.visible_keys(bias_, rows_.count);
}

FloatRows QueryTile::LoadHeads(const AttentionOperand& operand, int64_t first, int64_t count,
                               int64_t size) const {
  const FloatRows heads = {memory_.heads.data(), StrideFor(size)};
  LoadPadded(heads, launch_.At(operand, rows_.batch, rows_.kv_head, first), {count, size});
  return heads;
}

void QueryTile::Attend(int64_t first) {
  int64_t count = std::min(kKeyBlock, call_.keys - first);
  uint64_t visible = ~uint64_t{0} >> (kKeyBlock - count);
  FloatRows bias = {};
  if (call_.bias.present() || call_.mask.present()) {
    visible &= LoadBias(first, count);
    if (visible == 0) return;
    const int skipped = std::countr_zero(visible);
    visible >>= skipped;
    first += skipped;
    count = std::bit_width(visible);
    bias = bias_.From(0, skipped);
  }

  SoftmaxStep step = {.scores = scores_,
                      .bias = bias,
                      .sums = sums_,
                      .maxima = memory_.maxima.data(),
                      .totals = memory_.totals.data(),
                      .scale = call_.scale,
                      .queries = lanes_,
                      .keys = count,
                      .value_size = call_.value_size};
  const FloatRows keys = LoadHeads(call_.key, first, count, call_.key_size);
  if (transposed_) {
    if (bias.data != nullptr) {
      step.bias = {memory_.transposed_bias.data(), scores_.stride};
      TransposeRows(step.bias, bias, {lanes_, count});
    }
    scores_.Clear(count);
    AddCachedProduct(scores_, Factors::RowsOf(keys), queries_, {count, lanes_}, call_.key_size);
    launch_.softmax.step_columns(step);
  } else {
    scores_.Clear(lanes_);
    AddCachedDots(scores_, queries_, keys, {lanes_, count}, call_.key_size);
    launch_.softmax.step_rows(step);
  }

  const FloatRows values = LoadHeads(call_.value, first, count, call_.value_size);
  // A weight of 0 would not stop a NaN.
  for (int64_t key = std::countr_one(visible); key < count; ++key) {
    if ((visible >> key & 1) == 0) values.From(key, 0).Clear(1);
  }
  if (transposed_) {
    AddCachedProduct(sums_, Factors::ColumnsOf(values), scores_, {call_.value_size, lanes_}, count);
  } else {
    AddCachedProduct(sums_, Factors::RowsOf(scores_), values, {lanes_, call_.value_size}, count);
  }
}

void QueryTile::Finish(absl::FunctionRef<void(int64_t, RowSums)> finish) const {
  FloatRows sums = sums_;
  if (transposed_) {
    sums = {memory_.heads.data(), StrideFor(call_.value_size)};
    TransposeRows(sums, sums_, {call_.value_size, lanes_});
  }
  for (int64_t row = 0; row < rows_.count; ++row) {
    finish(row, {memory_.maxima[row], memory_.totals[row], sums[row]});
  }
}

}  // namespace opzero::host
