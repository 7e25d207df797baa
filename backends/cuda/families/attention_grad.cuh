// Attention's backward pass. A block owns a tile of keys or a tile of rows, and a slice of their
// gradients' elements, whose sums stay in registers while the other kind go by a tile at a time.
// Both kinds work the weights out again, so no two blocks add to the same element.
#pragma once

#include "opzero/attention_tiles.cuh"

struct RowStatistics {
  float maximum, inverse_total, mean_slope;
};

struct GradientMemory : ManyRowsMemory {
  RowStatistics statistics[kProductSide];
};

using GradientSums = Quad[kGradientTiles][4];

// The result is the values' mean by the weights, so its slope is their slopes' mean. A warp takes
// each row.
template <typename T>
__forceinline__ void FindMeanSlopes(const AttentionGradArguments& g) {
  const AttentionArguments& p = g.forward;
  if (Item() / kWarpSize >= p.all_rows) return;
  const QueryRow row(p, Item() / kWarpSize);
  if (!row.Exists(p)) return;
  const T* out = static_cast<const T*>(p.out.address) + row.In(p.out);
  const T* grad = static_cast<const T*>(g.out_grad.address) + row.In(g.out_grad);
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  float sum = 0;
  for (int i = lane; i < p.value_size; i += kWarpSize) {
    sum = fmaf(Cast<float>(out[i * p.out.element]), Cast<float>(grad[i * g.out_grad.element]), sum);
  }
  for (int bit = 1; bit < kWarpSize; bit *= 2) sum += ShuffleXor(sum, bit);
  if (lane == 0) static_cast<float*>(g.mean_slopes.address)[row.In(g.mean_slopes)] = sum;
}

__forceinline__ RowStatistics StatisticsOf(const AttentionGradArguments& g, const QueryRow& row) {
  const AttentionArguments& p = g.forward;
  const auto read = [&](const HeadTensor& tensor) {
    return static_cast<const float*>(tensor.address)[row.In(tensor)];
  };
  const float total = read(p.totals);
  return {read(p.maxima), total == 0 ? 0.0F : 1 / total, read(g.mean_slopes)};
}

// Turns products into weights after dropout, and those weights' gradients into the products'.
__forceinline__ void Differentiate(Quad (&weights)[4], Quad (&slopes)[4], const Quad (&biases)[4],
                                   const AttentionArguments& p, const GradientMemory& shared,
                                   const TilePlace& place, int64_t first_key) {
#pragma unroll
  for (int row = 0; row < 4; ++row) {
    const RowStatistics statistics = shared.statistics[place.row + row];
    Quad kept = {{1, 1, 1, 1}};
    if (p.draw.address != nullptr) {
      kept = KeptFactors(p, shared.bias_rows[place.row + row], first_key + place.column);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float score = Score(p, weights[row].of[i], biases[row].of[i]);
      const float weight = expf(score - statistics.maximum) * statistics.inverse_total;
      const float slope = slopes[row].of[i] * kept.of[i] - statistics.mean_slope;
      weights[row].of[i] = weight * kept.of[i];
      // A hidden key's slope may be anything.
      slopes[row].of[i] = weight == 0 ? 0.0F : weight * p.scale * slope;
    }
  }
}

// As the left factor of a sum over the rows, or else over the keys.
__forceinline__ void StageFactors(ProductTile& to, const TilePlace& place, const Quad (&factors)[4],
                                  bool over_rows) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (over_rows) {
      to.rows[place.row + i][place.column / 4] = factors[i];
    } else {
      to.rows[place.column + i][place.row / 4] = {
          {factors[0].of[i], factors[1].of[i], factors[2].of[i], factors[3].of[i]}};
    }
  }
}

// Each thread writes runs of its own line, which starts at `start`, unless it `is_spare`.
__forceinline__ void WriteGradient(const HeadTensor& tensor, FloatFormat format, int64_t start,
                                   bool is_spare, GradientSums& sums, GradientMemory& shared,
                                   const TilePlace& place, int first, int size) {
#pragma unroll 1
  for (int at = first; at < Min(size, first + kGradientTiles * kProductSide); at += kProductSide) {
    StageFirstTile(shared.right, place, sums);
    const int end = is_spare ? 0 : Min(size - at, place.depth + kProductRun);
#pragma unroll 1
    for (int i = place.depth; i < end; ++i) {
      StoreFloat(tensor.address, format, start + (at + i) * tensor.element,
                 shared.right.rows[place.line][i / 4].of[i % 4]);
    }
    BlockBarrier();
  }
}

template <typename T>
__forceinline__ void AttendBackward(const AttentionGradArguments& g) {
  if (IsAnswered(g.forward)) return;
  if (g.finds_means) return FindMeanSlopes<T>(g);
  __shared__ GradientMemory shared;
  const AttentionArguments& p = g.forward;
  const TilePlace place;
  const bool owns_keys = blockIdx.x < g.key_blocks;
  const Division slices = owns_keys ? Divide(blockIdx.x, g.key_slices)
                                    : Divide(blockIdx.x - g.key_blocks, g.query_slices);
  const Division tiles =
      owns_keys ? Divide(slices.quotient, g.key_tiles) : Divide(slices.quotient, p.row_tiles);
  const int first_element = static_cast<int>(slices.remainder) * kGradientTiles * kProductSide;
  const int64_t head = tiles.quotient;
  const int64_t own = tiles.remainder * kProductSide;
  const int64_t batch = Divide(head, p.kv_heads).quotient;
  const int64_t all_rows = RowsOfBatch(p, batch);
  const int64_t keys = SpanOf(p, batch, kSpanKeys, p.keys);
  const int64_t owned = (owns_keys ? keys : all_rows) - own;
  if (owned <= 0) return;

  // The keys that the rows may see, or the rows that may see the keys.
  KeyRange others = KeysOfTile(p, batch, own);
  if (owns_keys) {
    const auto group = static_cast<int64_t>(p.group.value);
    const int64_t diagonal = own - (p.from_end ? keys - SpanOf(p, batch, kSpanQueries, 0) : 0);
    others = {Max<int64_t>(diagonal - p.after, 0) * group,
              Min<int64_t>((diagonal + kProductSide + p.before) * group, all_rows)};
  }
  if (place.depth == 0) shared.seen_in[place.line] = -1;

  GradientSums sums = {};  // For the keys or the queries.
  GradientSums value_sums = {};
  for (int64_t other = others.begin; other < others.end; other += kProductSide) {
    const int64_t first_row = owns_keys ? other : own;
    const int64_t first_key = owns_keys ? own : other;
    const int64_t rows = all_rows - first_row;
    const bool has_row = place.line < rows;
    const QueryRow row(p, head * p.rows.value + first_row + place.line);
    BlockBarrier();
    if (place.depth == 0) {
      shared.bias_rows[place.line] = BiasRowOf(p, row.number);
      shared.statistics[place.line] = has_row ? StatisticsOf(g, row) : RowStatistics{};
    }
    BlockBarrier();
    Quad biases[4];
    if (!LoadBiases(biases, p, shared, place, rows, first_key, other)) continue;
    const KeyPlace key =
        PlaceOfKey(p, head, first_key + place.line, shared.seen_in[place.line] == other);

    const auto of_row = [&](const HeadTensor& tensor, int size) {
      return TileLine<T>{static_cast<const T*>(tensor.address) + row.In(tensor), tensor.element,
                         has_row ? size : 0};
    };
    const auto of_key = [&](const HeadTensor& tensor, int size) {
      return LineAt<T>(tensor, key, size);
    };
    Quad weights[4] = {};
    Quad slopes[4] = {};
    AddLineProducts(weights, shared, place, of_row(p.query, p.key_size), of_key(p.key, p.key_size),
                    rows, p.key_size);
    AddLineProducts(slopes, shared, place, of_row(g.out_grad, p.value_size),
                    of_key(p.value, p.value_size), rows, p.value_size);
    Differentiate(weights, slopes, biases, p, shared, place, first_key);

    const int64_t lines = owns_keys ? rows : keys - first_key;
    if (first_element < p.key_size) {
      StageFactors(shared.left, place, slopes, owns_keys);
      AddWeightedLines(sums, shared, place,
                       owns_keys ? of_row(p.query, p.key_size) : of_key(p.key, p.key_size),
                       first_element, p.key_size, owned, lines);
    }
    if (owns_keys && first_element < p.value_size) {
      StageFactors(shared.left, place, weights, true);
      AddWeightedLines(value_sums, shared, place, of_row(g.out_grad, p.value_size), first_element,
                       p.value_size, owned, lines);
    }
  }

  const bool is_spare = place.line >= owned;
  if (owns_keys) {
    const KeyPlace key = PlaceOfKey(p, head, own + place.line, false);
    WriteGradient(g.key_grad, g.key_format, key.In(g.key_grad), is_spare, sums, shared, place,
                  first_element, p.key_size);
    WriteGradient(g.value_grad, g.key_format, key.In(g.value_grad), is_spare, value_sums, shared,
                  place, first_element, p.value_size);
  } else {
    const QueryRow row(p, head * p.rows.value + own + place.line);
    WriteGradient(g.query_grad, g.query_format, row.In(g.query_grad), is_spare, sums, shared, place,
                  first_element, p.key_size);
  }
}
