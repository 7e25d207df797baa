// What the attention kernels do at the ends of a row: its bias, and its results.
#pragma once

#include "opzero/products.cuh"

__forceinline__ float HiddenScore() { return BitCast<float>(0xFF800000U); }
// Where a maximum starts: not minus infinity, from which a hidden score could not be subtracted.
constexpr float kLowestMaximum = -3.402823466e38F;

__forceinline__ bool IsAnswered(const AttentionArguments& p) {
  return p.needed != nullptr && *p.needed == 0;
}

// A batch's entry in the spans, or `otherwise` if there are none. A spare row's batch is past them.
__forceinline__ int64_t SpanOf(const AttentionArguments& p, int64_t batch, SpanEntry entry,
                               int64_t otherwise) {
  return p.spans == nullptr ? otherwise : p.spans[entry * p.batches + Min(batch, p.batches - 1)];
}

// How many of the call's rows a batch has in each head of keys.
__forceinline__ int64_t RowsOfBatch(const AttentionArguments& p, int64_t batch) {
  const auto rows = static_cast<int64_t>(p.rows.value);
  return p.ragged ? SpanOf(p, batch, kSpanQueries, 0) * static_cast<int64_t>(p.group.value) : rows;
}

// Rows are numbered through every head of keys of every batch.
struct QueryRow {
  __forceinline__ QueryRow(const AttentionArguments& p, int64_t number) : number(number) {
    const Division heads = Divide(number, p.rows);
    const Division batches = Divide(heads.quotient, p.kv_heads);
    const Division tokens = Divide(heads.remainder, p.group);
    batch = batches.quotient;
    head = batches.remainder * p.group.value + tokens.remainder;
    token = tokens.quotient;
    first_token = SpanOf(p, batch, kSpanFirstQuery, 0);
  }

  __forceinline__ bool Exists(const AttentionArguments& p) const {
    return !p.ragged || token < SpanOf(p, batch, kSpanQueries, 0);
  }
  __forceinline__ int64_t InScores(const HeadTensor& tensor) const {
    return batch * tensor.batch + head * tensor.head + token * tensor.token;
  }
  __forceinline__ int64_t In(const HeadTensor& tensor) const {
    return InScores(tensor) + first_token * tensor.token;
  }

  int64_t number, batch, head, token, first_token;
};

// Where a key and its value lie.
struct KeyPlace {
  __forceinline__ int64_t In(const HeadTensor& tensor) const {
    return slab * tensor.batch + head * tensor.head + token * tensor.token;
  }

  int64_t slab;  // A batch or a page.
  int64_t head, token;
  bool readable;
};

// Only a key that is `seen` is looked up in the block table.
__forceinline__ KeyPlace PlaceOfKey(const AttentionArguments& p, int64_t kv_head, int64_t key,
                                    bool seen) {
  const auto [batch, head] = Divide(kv_head, p.kv_heads);
  if (p.pages.address == nullptr || !seen) {
    return {batch, head, SpanOf(p, batch, kSpanFirstKey, 0) + key, seen};
  }
  const Division pages = Divide(key, p.page_size);
  const int64_t page = static_cast<const int32_t*>(
      p.pages.address)[batch * p.pages.batch + pages.quotient * p.pages.element];
  const bool in_range = page >= 0 && page < p.page_count;
  if (!in_range) *p.fault = p.fault_code;
  return {page, head, pages.remainder, in_range};
}

struct KeyRange {
  int64_t begin, end;
};

// The keys in the window of any of these tokens.
__forceinline__ KeyRange KeysSeenBy(const AttentionArguments& p, int64_t batch, int64_t first,
                                    int64_t last) {
  const int64_t queries = SpanOf(p, batch, kSpanQueries, p.queries);
  const int64_t keys = SpanOf(p, batch, kSpanKeys, p.keys);
  if (first >= queries) return {0, 0};
  const int64_t shift = p.from_end ? keys - queries : 0;
  return {Max<int64_t>(first + shift - p.before, 0),
          Min<int64_t>(Min(last, queries - 1) + shift + p.after + 1, keys)};
}

// Where a row starts in the bias, in the mask and in dropout's draw.
struct BiasRow {
  int64_t bias, mask, draw;
  KeyRange window;
};

__forceinline__ BiasRow BiasRowOf(const AttentionArguments& p, int64_t number) {
  const QueryRow row(p, number);
  return {row.InScores(p.bias), row.InScores(p.mask), row.InScores(p.draw),
          KeysSeenBy(p, row.batch, row.token, row.token)};
}

__forceinline__ float BiasAt(const AttentionArguments& p, const BiasRow& row, int64_t key) {
  const auto* mask = static_cast<const uint8_t*>(p.mask.address);
  if (key < row.window.begin || key >= row.window.end ||
      (mask != nullptr && mask[row.mask + key * p.mask.element] != 0)) {
    return HiddenScore();
  }
  if (p.bias.address == nullptr) return 0;
  return LoadFloat(p.bias.address, p.bias_format, row.bias + key * p.bias.element);
}

// A hidden key's product may be anything.
__forceinline__ float Score(const AttentionArguments& p, float product, float bias) {
  return bias == HiddenScore() ? bias : fmaf(product, p.scale, bias);
}

// One element of the softmax of a row, before its division.
struct RowSum {
  float maximum, total, sum;
};

template <typename T>
__forceinline__ void WriteResult(const AttentionArguments& p, const QueryRow& row, int element,
                                 const RowSum& result) {
  static_cast<T*>(p.out.address)[row.In(p.out) + element * p.out.element] =
      Cast<T>(result.total == 0 ? 0.0F : result.sum / result.total);
  if (element == 0 && p.lse.address != nullptr) {
    static_cast<float*>(p.lse.address)[row.In(p.lse)] = result.maximum + logf(result.total);
  }
  if (p.maxima.address == nullptr) return;
#pragma unroll 1
  for (int copy = element; copy < kCopiesOfStatistic; copy += p.value_size) {
    static_cast<float*>(p.maxima.address)[row.In(p.maxima) + copy * p.maxima.element] =
        result.maximum;
    static_cast<float*>(p.totals.address)[row.In(p.totals) + copy * p.totals.element] =
        result.total;
  }
}

__forceinline__ float* PartialOf(const AttentionArguments& p, const QueryRow& row, int part) {
  return p.partials + (row.number * p.parts + part) * (kPartialSums + p.value_size);
}

// Writes what this block has found, as the result or as its part of it.
template <typename T>
__forceinline__ void Emit(const AttentionArguments& p, const QueryRow& row, int element,
                          const RowSum& result) {
  if (p.parts == 1) return WriteResult<T>(p, row, element, result);
  float* partial = PartialOf(p, row, static_cast<int>(blockIdx.y));
  partial[kPartialSums + element] = result.sum;
  if (element != 0) return;
  partial[kPartialMaximum] = result.maximum;
  partial[kPartialTotal] = result.total;
}

// A warp for each row.
template <typename T>
__forceinline__ void MergeParts(const AttentionArguments& p) {
  if (Item() / kWarpSize >= p.all_rows) return;
  const QueryRow row(p, Item() / kWarpSize);
  if (!row.Exists(p)) return;
  float maximum = kLowestMaximum;
  for (int part = 0; part < p.parts; ++part) {
    maximum = fmaxf(maximum, PartialOf(p, row, part)[kPartialMaximum]);
  }
  for (int element = threadIdx.x % kWarpSize; element < p.value_size; element += kWarpSize) {
    RowSum result = {maximum, 0, 0};
    for (int part = 0; part < p.parts; ++part) {
      const float* partial = PartialOf(p, row, part);
      const float factor = expf(partial[kPartialMaximum] - maximum);
      result.total = fmaf(partial[kPartialTotal], factor, result.total);
      result.sum = fmaf(partial[kPartialSums + element], factor, result.sum);
    }
    WriteResult<T>(p, row, element, result);
  }
}
