// What runs before cuDNN's attention, to give it operands that it takes, and after it, to put its
// results in our form and to find out whether they keep our rules.
//
// cuDNN multiplies a hidden value by 0 and adds minus infinity to a hidden score. So what a hidden
// key holds either changes nothing or gives NaN, and a finite result is a right one.
#pragma once

// clang-format off
#include "opzero/lines.cuh"
#include "opzero/escort.inc"
// clang-format on

__forceinline__ float MinusInfinity() { return BitCast<float>(0xFF800000U); }

__forceinline__ float LoadScore(const void* address, ScoreFormat format, int64_t at) {
  if (format == ScoreFormat::kHalf) return ToFloat(static_cast<const Half*>(address)[at]);
  if (format == ScoreFormat::kBrain) return ToFloat(static_cast<const BFloat16*>(address)[at]);
  return static_cast<const float*>(address)[at];
}

__forceinline__ void StoreScore(void* address, ScoreFormat format, int64_t at, float score) {
  if (format == ScoreFormat::kHalf) {
    static_cast<Half*>(address)[at] = ToHalf(score);
  } else if (format == ScoreFormat::kBrain) {
    static_cast<BFloat16*>(address)[at] = ToBFloat16(score);
  } else {
    static_cast<float*>(address)[at] = score;
  }
}

struct BatchSpan {
  __forceinline__ BatchSpan(const EscortArguments& p, int64_t batch) {
    const auto entry = [&](int row, int64_t otherwise) -> int64_t {
      if (batch >= p.batches) return 0;
      return p.spans == nullptr ? otherwise : p.spans[row * p.batches + batch];
    };
    first_query = entry(0, 0);
    queries = entry(1, p.queries);
    first_key = entry(2, 0);
    keys = entry(3, p.keys);
    is_beyond_library = p.needs_keys_for_queries && keys > 0 && queries > keys;
    is_attended = queries > 0 && keys > 0 && !is_beyond_library;
  }

  int64_t first_query, queries, first_key, keys;
  bool is_beyond_library;
  bool is_attended;  // If not, cuDNN is told that it is empty.
};

struct RowPart {
  __forceinline__ RowPart(const RowSpace& space, int64_t item) {
    const Division parts = Divide(item, space.parts);
    const Division tokens = Divide(parts.quotient, space.tokens);
    const Division heads = Divide(tokens.quotient, space.heads);
    batch = heads.quotient;
    head = heads.remainder;
    token = tokens.remainder;
    part = static_cast<int>(parts.remainder);
  }

  __forceinline__ int64_t In(const HeadView& view, int64_t first_token = 0) const {
    return batch * view.batch + head * view.head + (first_token + token) * view.token;
  }
  template <typename T>
  __forceinline__ T* Row(const HeadView& view, int64_t first_token = 0) const {
    return static_cast<T*>(view.address) + In(view, first_token);
  }

  int64_t batch, head, token;
  int part;
};

template <typename Visit>
__forceinline__ void ForEachItem(int64_t items, Visit visit) {
  for (int64_t item = Item(); item < items; item += int64_t{gridDim.x} * kBlockThreads) visit(item);
}

__forceinline__ bool AllFinite(const EscortArguments& p, const uint16_t (&vector)[kHeadVector]) {
  bool finite = true;
#pragma unroll
  for (const uint16_t bits : vector) finite &= (bits & p.exponent_bits) != p.exponent_bits;
  return finite;
}

__forceinline__ void WriteLengths(const EscortArguments& p, int64_t batch) {
  if (batch == 0 && p.doubt != nullptr) *p.doubt = 0;
  if (p.query_counts == nullptr) return;
  const BatchSpan span(p, batch);
  p.query_counts[batch] = span.is_attended ? static_cast<int32_t>(span.queries) : 0;
  p.key_counts[batch] = span.is_attended ? static_cast<int32_t>(span.keys) : 0;
#pragma unroll
  for (int table = 0; table < kOffsetTables; ++table) {
    if (p.offsets[table] == nullptr) continue;
    const bool of_keys = table == 1 || table == 2;
    const int64_t first = of_keys ? span.first_key : span.first_query;
    const int64_t end = first + (of_keys ? span.keys : span.queries);
    p.offsets[table][batch + 1] = static_cast<int32_t>(end * p.token_strides[table]);
    if (batch == 0) p.offsets[table][0] = static_cast<int32_t>(first * p.token_strides[table]);
  }
}

// An entry of cuDNN's table, or -1 if the caller's is out of range. cuDNN may read a page past a
// batch's last, so the first stands there, since it is the likeliest to be finite.
__forceinline__ int32_t PageAt(const EscortArguments& p, int64_t item) {
  const auto [batch, entry] = Divide(item, p.table_width);
  const BatchSpan span(p, batch);
  if (!span.is_attended) return 0;
  const int64_t needed = entry * p.page_size < span.keys ? entry : 0;
  const int32_t page = static_cast<const int32_t*>(
      p.pages.address)[batch * p.pages.batch + needed * p.pages.element];
  return page >= 0 && page < p.page_count ? page : -1;
}

// From every query, as it does the spare pages of a captured step.
__forceinline__ bool BiasHidesPage(const EscortArguments& p, int64_t item) {
  if (p.library_bias.address == nullptr) return false;
  const auto [batch, entry] = Divide(item, p.table_width);
  const HeadView& bias = p.library_bias;
  const int64_t end = Min<int64_t>((entry + 1) * p.page_size, p.keys);
#pragma unroll 1
  for (int64_t row = 0; row < static_cast<int64_t>(p.bias_space.heads.value) * p.queries; ++row) {
    const auto [token, head] = Divide(row, p.bias_space.heads);
    const int64_t start = batch * bias.batch + head * bias.head + token * bias.token;
#pragma unroll 1
    for (int64_t key = entry * p.page_size; key < end; ++key) {
      if (LoadScore(bias.address, p.library_bias_format, start + key) != MinusInfinity())
        return false;
    }
  }
  return true;
}

// One bias that hides what the mask does too, and the padding.
__forceinline__ void WriteBias(const EscortArguments& p, const RowPart& at) {
  const auto* mask = static_cast<const uint8_t*>(p.mask.address);
#pragma unroll 1
  for (int64_t key = int64_t{at.part} * kHeadVector, i = 0; i < kHeadVector; ++key, ++i) {
    float bias = MinusInfinity();
    if (at.token < p.queries && key < p.keys &&
        (mask == nullptr || mask[at.In(p.mask) + key * p.mask.element] == 0)) {
      bias = p.bias.address == nullptr
                 ? 0.0F
                 : LoadScore(p.bias.address, p.bias_format, at.In(p.bias) + key * p.bias.element);
    }
    StoreScore(p.library_bias.address, p.library_bias_format, at.In(p.library_bias) + key, bias);
  }
}

// Any finite logarithm gives weights of 0 to a row that sees nothing.
__forceinline__ void WriteLogarithm(const EscortArguments& p, const RowPart& at) {
  const BatchSpan span(p, at.batch);
  const float total = at.token < span.queries ? *at.Row<float>(p.totals, span.first_query) : 0.0F;
  *at.Row<float>(p.library_lse) =
      total == 0 ? 0.0F : *at.Row<float>(p.maxima, span.first_query) + logf(total);
}

__forceinline__ void MoveVector(const EscortArguments& p, const Transfer& transfer, int64_t item,
                                bool inwards) {
  const RowPart at(transfer.space, item);
  const BatchSpan span(p, at.batch);
  const int64_t first = transfer.of_keys ? span.first_key : span.first_query;
  const bool exists = at.token < (transfer.of_keys ? span.keys : span.queries);
  uint16_t* library = at.Row<uint16_t>(transfer.library) + at.part * kHeadVector;
  uint16_t* given = at.Row<uint16_t>(transfer.given, first) + at.part * kHeadVector;
  uint16_t vector[kHeadVector] = {};
  if (exists && span.is_attended) LoadVector<kHeadVector>(vector, inwards ? given : library);
  if (inwards) return StoreVector<kHeadVector>(library, vector);
  if (span.is_beyond_library || !AllFinite(p, vector)) *p.doubt = 1;
  if (exists && given != library) StoreVector<kHeadVector>(given, vector);
}

// By a whole warp.
__forceinline__ bool BiasHides(const EscortArguments& p, const RowPart& at, int64_t begin,
                               int64_t end) {
  if (p.library_bias.address == nullptr) return false;
  int seen = 0;
  for (int64_t key = begin + at.part; key < end && seen == 0; key += kWarpSize) {
    seen = LoadScore(p.library_bias.address, p.library_bias_format, at.In(p.library_bias) + key) !=
           MinusInfinity();
  }
  for (int bit = 1; bit < kWarpSize; bit *= 2) seen |= ShuffleXor(seen, bit);
  return seen == 0;
}

// By a warp if there may be doubt, and otherwise by kStatisticLanes threads.
__forceinline__ void FinishRow(const EscortArguments& p, const RowPart& at) {
  // Past this, the rounding of a score may overflow its weight.
  constexpr float kLargestTrusted = 0x1p24F;
  const BatchSpan span(p, at.batch);
  if (p.ragged && at.token >= span.queries) return;
  const int64_t position = at.token + (p.from_end ? span.keys - span.queries : 0);
  const int64_t begin = Max<int64_t>(position - p.before, 0);
  const int64_t end = Min<int64_t>(position + p.after + 1, span.keys);
  bool is_blind = at.token >= span.queries || begin >= end || !span.is_attended;
  float maximum = is_blind ? 0.0F : *at.Row<float>(p.library_maxima);
  float total = is_blind ? 0.0F : *at.Row<float>(p.library_totals);

  if (p.doubt != nullptr) {
    bool doubted = span.is_beyond_library;
    if (!is_blind && !(fabsf(maximum) < kLargestTrusted && total > 0 && isfinite(total))) {
      is_blind = BiasHides(p, at, begin, end);
      doubted = !is_blind;
    }
    for (int i = at.part; i < p.value_vectors; i += kWarpSize) {
      uint16_t* result = at.Row<uint16_t>(p.out, span.first_query) + i * kHeadVector;
      uint16_t vector[kHeadVector] = {};
      is_blind ? StoreVector<kHeadVector>(result, vector) : LoadVector<kHeadVector>(vector, result);
      doubted |= !AllFinite(p, vector);
    }
    if (doubted) *p.doubt = 1;
  }

  if (is_blind) {
    maximum = -3.402823466e38F;
    total = 0;
  }
  if (p.lse.address != nullptr && at.part == 0) {
    *at.Row<float>(p.lse, span.first_query) = maximum + logf(total);
  }
  if (p.maxima.address != nullptr && at.part < kStatisticLanes) {
    at.Row<float>(p.maxima, span.first_query)[at.part * p.maxima.element] = maximum;
    at.Row<float>(p.totals, span.first_query)[at.part * p.totals.element] = total;
  }
}

__forceinline__ void Escort(const EscortArguments& p) {
  const Task task = p.tasks[blockIdx.y];
  const int64_t entries = p.batches * static_cast<int64_t>(p.table_width.value);
  switch (task.errand) {
    case Errand::kWriteLengths:
      return ForEachItem(p.library_batches, [&](int64_t batch) { WriteLengths(p, batch); });
    case Errand::kWritePages:
      return ForEachItem(
          entries, [&](int64_t item) { p.library_pages[item] = Max<int32_t>(PageAt(p, item), 0); });
    case Errand::kWriteBias:
      return ForEachItem(p.bias_space.items,
                         [&](int64_t item) { WriteBias(p, RowPart(p.bias_space, item)); });
    case Errand::kWriteLogarithms:
      return ForEachItem(p.row_space.items,
                         [&](int64_t item) { WriteLogarithm(p, RowPart(p.row_space, item)); });
    // Our own kernel then reports the page, if a query sees it.
    case Errand::kCheckPages:
      return ForEachItem(entries, [&](int64_t item) {
        if (PageAt(p, item) < 0 && !BiasHidesPage(p, item)) *p.doubt = 1;
      });
    case Errand::kFinishRows:
      return ForEachItem(p.row_space.items,
                         [&](int64_t item) { FinishRow(p, RowPart(p.row_space, item)); });
    default: {
      const Transfer& transfer = p.transfers[task.transfer];
      ForEachItem(transfer.space.items, [&](int64_t item) {
        MoveVector(p, transfer, item, task.errand == Errand::kPad);
      });
    }
  }
}
