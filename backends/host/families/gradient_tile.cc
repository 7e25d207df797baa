#include "backends/host/families/gradient_tile.h"

#include <numeric>

#include "backends/host/matrices/product_loops.h"

namespace opzero::host {

GradientTile::GradientTile(const AttentionLaunch& launch, const QueryRows& rows, Memory& memory)
    : launch_(launch),
      call_(launch.call),
      rows_(rows),
      memory_(memory),
      lanes_(RoundUp(rows.count, kGranule)),
      queries_{memory.queries.data(), StrideFor(call_.key_size)},
      grads_{memory.grads.data(), StrideFor(call_.value_size)},
      query_columns_{memory.query_columns.data(), StrideFor(lanes_)},
      grad_columns_{memory.grad_columns.data(), StrideFor(lanes_)},
      sums_{memory.sums.data(), StrideFor(lanes_)},
      keys_{memory.keys.data(), queries_.stride},
      values_{memory.values.data(), grads_.stride},
      blocks_(launch, rows, /*transposed=*/true, memory.blocks) {
  rows.Load(queries_, launch, call_.query, call_.key_size);
  rows.Load(grads_, launch, call_.out_grad, call_.value_size);
  queries_.From(rows.count, 0).Clear(lanes_ - rows.count);
  grads_.From(rows.count, 0).Clear(lanes_ - rows.count);
  TransposeRows(query_columns_, queries_, {lanes_, call_.key_size});
  TransposeRows(grad_columns_, grads_, {lanes_, call_.value_size});
  sums_.Clear(call_.key_size);
  LoadStatistics();
}

void GradientTile::LoadStatistics() {
  memory_.maxima.fill(0);
  memory_.inverse_totals.fill(0);
  memory_.mean_slopes.fill(0);
  rows_.Load(values_, launch_, call_.out, call_.value_size);
  for (int64_t row = 0; row < rows_.count; ++row) {
    const auto read = [&](const AttentionOperand& statistic) {
      return *reinterpret_cast<const float*>(rows_.In(launch_, statistic, row).data);
    };
    const float total = read(call_.totals);
    memory_.maxima[row] = read(call_.maxima);
    memory_.inverse_totals[row] = total == 0 ? 0 : 1 / total;
    // The result is the values' mean by the same weights, so its slope is their slopes' mean.
    std::array<float, kGranule> products = {};
    for (int64_t at = 0; at < call_.value_size; at += kGranule) {
      for (int64_t i = 0; i < kGranule; ++i)
        products[i] += values_[row][at + i] * grads_[row][at + i];
    }
    memory_.mean_slopes[row] = std::reduce(products.begin(), products.end());
  }
}

void GradientTile::Run(const KeyGradients& gradients) {
  const Range keys = blocks_.keys();
  for (int64_t at = 0; at < keys.count; at += kKeyBlock) {
    if (const KeyBlock block = blocks_.Load(keys.first + at); block.count > 0)
      Add(block, gradients);
  }
  TransposeRows(queries_, sums_, {call_.key_size, lanes_});
  rows_.Store(launch_, call_.query_grad, queries_, call_.key_size);
}

void GradientTile::Add(const KeyBlock& block, const KeyGradients& gradients) {
  blocks_.LoadHeads(keys_, call_.key, block, call_.key_size);
  block.ClearHidden(keys_);
  blocks_.LoadHeads(values_, call_.value, block, call_.value_size);
  block.ForEachStrip(lanes_, [&](Range lanes, int64_t count) {
    const int64_t first = lanes.first;
    const FloatRows weights = {&memory_.weights[first], StrideFor(lanes_)};
    const FloatRows slopes = {&memory_.slopes[first], StrideFor(lanes_)};
    AddCachedProduct(weights, Factors::RowsOf(keys_), query_columns_.From(0, first),
                     {count, lanes.count}, call_.key_size, /*fresh=*/true);
    AddCachedProduct(slopes, Factors::RowsOf(values_), grad_columns_.From(0, first),
                     {count, lanes.count}, call_.value_size, /*fresh=*/true);
    launch_.softmax.step_gradient({.weights = weights,
                                   .slopes = slopes,
                                   .bias = ColumnsFrom(block.bias, first),
                                   .kept = ColumnsFrom(block.kept, first),
                                   .maxima = &memory_.maxima[first],
                                   .inverse_totals = &memory_.inverse_totals[first],
                                   .mean_slopes = &memory_.mean_slopes[first],
                                   .scale = call_.scale,
                                   .queries = lanes.count,
                                   .keys = count});
    const int64_t rows = std::min(lanes.count, rows_.count - first);
    AddCachedProduct(gradients.values.From(block.first, 0), Factors::RowsOf(weights),
                     grads_.From(first, 0), {count, call_.value_size}, rows);
    AddCachedProduct(gradients.keys.From(block.first, 0), Factors::RowsOf(slopes),
                     queries_.From(first, 0), {count, call_.key_size}, rows);
    AddCachedProduct(sums_.From(0, first), Factors::ColumnsOf(keys_), slopes,
                     {call_.key_size, lanes.count}, count);
  });
}

}  // namespace opzero::host
