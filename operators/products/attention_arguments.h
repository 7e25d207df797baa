// What the attention operators for inference and for training read alike.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "level0/attention_families.h"
#include "operators/products/product.h"

namespace op {

using l0op::AttentionLayout;
using l0op::kAttentionTypes;

inline constexpr Sample kSampleHeads = {"[1,1,4,4]"};
inline constexpr Sample kLeftOut = {"null"};

inline AttentionLayout LayoutArgument(std::string_view layout) {
  if (layout == "BNSD") return AttentionLayout::kBNSD;
  if (layout == "BSND") return AttentionLayout::kBSND;
  if (layout == "SBH") return AttentionLayout::kSBH;
  if (layout == "TND") return AttentionLayout::kTND;
  Require(layout == "BSH", "layout is \"", layout, "\", not BSND, BNSD, BSH, SBH or TND");
  return AttentionLayout::kBSH;
}

// For what is absent, torch_npu passes null or an empty tensor or array.
inline bool IsAbsent(const NamedTensor& x) { return x == nullptr || x->num_elements() == 0; }
inline bool IsAbsent(IntList array) { return array == nullptr || array->values.empty(); }

inline void RefuseUnlessAbsent(std::initializer_list<NamedTensor> tensors,
                               std::initializer_list<IntList> arrays = {},
                               std::initializer_list<Named<int64_t>> modes = {}) {
  constexpr const char* kRefusal = " is not supported, and must be null or empty";
  for (const NamedTensor& tensor : tensors) Require(IsAbsent(tensor), tensor.name, kRefusal);
  for (const IntList& array : arrays) Require(IsAbsent(array), array.name, kRefusal);
  for (const auto& mode : modes) {
    Require(mode == 0, mode.name, " is ", mode.value, ", but only 0 is supported");
  }
}

enum SparseMode : uint8_t { kMaskInWindow, kMaskAlone, kCausalFromStart, kCausalFromEnd, kBand };

inline bool IsFixedTriangle(const Tensor& mask) {
  return mask != nullptr && EqualButForUnitAxes(mask.shape(), {2048, 2048});
}

// The mask that is to be read, which may be null.
inline Tensor MaskUnder(Named<int64_t> sparse_mode, Tensor mask) {
  ExpectWithin(sparse_mode, kMaskInWindow, kBand);
  if (mask != nullptr && mask.shape() == Shape{0}) mask.value = nullptr;
  if (mask == nullptr || sparse_mode < kCausalFromStart) return mask;
  // It stands for the mode, whatever the lengths. Any other mask would be lost in silence.
  Require(IsFixedTriangle(mask), mask.name, " has shape ", mask.shape(), ", but with sparseMode ",
          sparse_mode.value, " it must be null or the fixed triangle of [2048, 2048]");
  mask.value = nullptr;
  return mask;
}

inline l0op::AttentionWindow WindowUnder(int64_t sparse_mode, bool has_mask, int64_t before,
                                         int64_t after) {
  if (sparse_mode == kBand || (sparse_mode == kMaskInWindow && has_mask)) {
    return {before, after, sparse_mode == kBand};
  }
  if (sparse_mode < kCausalFromStart) return {};
  return {.after = 0, .fromEnd = sparse_mode == kCausalFromEnd};
}

// In layout TND, a batch's length is given by where it ends among the tokens of `x`. Zeros at the
// end of the list are batches that take no part.
inline std::vector<int64_t> LengthsFromEnds(IntList ends, const Tensor& x) {
  ExpectRank(x, 3, 3);
  Require(!IsAbsent(ends), ends.name, " is null or empty, but layout TND needs it");
  const std::span<const int64_t> given = ends->values;
  std::vector<int64_t> lengths(given.size());
  size_t count = given.size();
  while (count > 0 && given[count - 1] == 0) --count;
  for (int64_t first = 0; const size_t batch : std::views::iota(size_t{0}, count)) {
    Require(given[batch] >= first && given[batch] <= x.length(0), ends.name, " has ", given[batch],
            " after ", first, ", but in layout TND it must be running sums up to the ", x.length(0),
            " tokens of ", x.name);
    lengths[batch] = given[batch] - std::exchange(first, given[batch]);
  }
  return lengths;
}

inline void ExpectTokens(const Tensor& x, const Tensor& like) {
  ExpectRank(x, 3, 3);
  Require(x.length(0) == like.length(0), x.name, " has shape ", x.shape(), ", but ", like.name,
          " has ", like.length(0), " tokens");
}

// Those of a TND tensor's tokens that belong to a batch.
inline Tensor TokensOf(const Tensor& x, const std::vector<int64_t>& lengths) {
  ExpectRank(x, 3, 3);
  const int64_t count = std::reduce(lengths.begin(), lengths.end());
  return count >= x.length(0) ? x : Narrow(x, 0, 0, count).Called(x.name);
}

// Undoes that, with `filler` in the others.
inline Tensor WithAllTokens(const Tensor& x, int64_t tokens, double filler = 0) {
  const int64_t count = x.length(0);
  if (count == tokens) return x;
  Shape shape = x.shape();
  shape[0] = tokens;
  const Tensor whole = Scratch(x, shape);
  Write(Narrow(whole, 0, 0, count), x);
  Write(Narrow(whole, 0, count, tokens - count), filler);
  return whole;
}

// With the axes of the statistics: [batch, heads, tokens, head size], or TND as it is.
inline Tensor ByHeads(const Tensor& x, AttentionLayout layout, int64_t heads) {
  if (layout == AttentionLayout::kTND) return x;
  const opzero::AttentionAxes axes = opzero::AxesOf(layout);
  const Tensor split =
      axes.packed ? Reshape(x, {x.length(0), x.length(1), heads, x.length(2) / heads}) : x;
  return Permute(split, {axes.batch, axes.head, axes.token, 3});
}

// Undoes ByHeads.
inline Tensor InLayout(const Tensor& x, AttentionLayout layout, const Shape& shape) {
  if (layout == AttentionLayout::kTND) return x;
  const opzero::AttentionAxes axes = opzero::AxesOf(layout);
  Dims order = {3, 3, 3, 3};
  order[axes.batch] = 0;
  order[axes.head] = 1;
  order[axes.token] = 2;
  return Reshape(Permute(x, order), shape);
}

// A sink is one more score for each of a head's rows, with a value of zeros.
inline void ExpectSinks(const Tensor& sink, int64_t heads) {
  ExpectType(sink, kAttentionTypes);
  ExpectShape(sink, {heads});
}

// Along the heads of a statistic.
inline Tensor SinksBeside(const Tensor& sink, const Tensor& statistic) {
  ExpectSinks(sink, statistic.length(1));
  Shape shape = Shape::Filled(statistic.rank(), 1);
  shape[1] = statistic.length(1);
  return Reshape(Cast(sink, DataType::kFloat32), shape);
}

// A result, and its rows' largest scores and totals, once the sinks have taken their share.
inline std::array<Tensor, 3> WithSinks(const std::array<Tensor, 3>& attended, const Tensor& sink,
                                       const l0op::AttentionOptions& options) {
  const auto& [result, maxima, totals] = attended;
  const Tensor sinks = SinksBeside(sink, maxima);
  const Tensor largest = Maximum(maxima, sinks);
  const Tensor of_keys = totals * Exp(maxima - largest);
  const Tensor of_all = of_keys + Exp(sinks - largest);
  // A row with any score has a total of at least 1.
  const Tensor share = Slice(of_keys / Maximum(of_all, 1), -1, 0, 1);
  const Tensor scaled =
      Cast(ByHeads(result, options.layout, options.heads) * share, result.dtype());
  return {InLayout(scaled, options.layout, result.shape()), largest, of_all};
}

}  // namespace op
