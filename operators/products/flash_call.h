// One pass of attention for training, whichever of its operators asks for it.
#pragma once

#include <array>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "operators/products/attention_arguments.h"
#include "operators/products/stored_attention.h"

namespace op {

// What every version takes.
struct FlashArguments {
  Tensor query, key, value, mask;
  double scale;
  Named<double> keep;
  int64_t before, after, heads;
  const char* layout;
  Named<int64_t> precision_mode, sparse_mode;
};

// What only some take. Those with a `drop_mask` have no seed.
struct FlashExtras {
  std::optional<Tensor> drop_mask, sink;
  IntList query_ends = {nullptr, "queryLengths"};
  IntList kv_ends = {nullptr, "kvLengths"};
  std::string_view softmax_layout;
  int64_t seed = 0;
  int64_t offset = 0;
};

class FlashCall {
 public:
  FlashCall(const FlashArguments& given, const FlashExtras& extras)
      : given_(given),
        extras_(extras),
        query_(given.query),
        key_(given.key),
        value_(given.value),
        mask_(MaskUnder(given.sparse_mode, given.mask)) {
    ExpectWithin(given.precision_mode, 0, 3);
    Require(given.keep > 0 && given.keep <= 1, given.keep.name, " is ", given.keep.value,
            ", but must be above 0 and at most 1");
    options_ = {.attention = {.layout = LayoutArgument(given.layout),
                              .heads = given.heads,
                              .scale = given.scale,
                              .window = WindowUnder(given.sparse_mode, mask_ != nullptr,
                                                    given.before, given.after)},
                .dropout = {given.keep, extras.seed, extras.offset}};
    l0op::AttentionOptions& attention = options_.attention;
    attention.kvHeads = KvHeads();
    Require(extras.softmax_layout.empty() || (ragged() && extras.softmax_layout == "same_as_input"),
            "softmaxLayout is \"", extras.softmax_layout,
            "\", but must be empty, or in layout TND same_as_input");
    if (ragged()) {
      attention.queryLengths = LengthsFromEnds(extras.query_ends, query_);
      attention.kvLengths = LengthsFromEnds(extras.kv_ends, key_);
      ExpectTokens(value_, key_);
      query_ = TokensOf(query_, attention.queryLengths);
      key_ = TokensOf(key_, attention.kvLengths);
      value_ = TokensOf(value_, attention.kvLengths);
      if (mask_ != nullptr) mask_ = MaskOfLongest();
    } else {
      for (const IntList& ends : {extras.query_ends, extras.kv_ends}) {
        Require(IsAbsent(ends), ends.name, " is not supported except in layout TND");
      }
    }
    shapes_ = l0op::AttentionRule(query_, key_, value_, {nullptr, "scoreBias"}, mask_, attention);
    if (HasSinks()) ExpectSinks(*extras.sink, given.heads);
    if (!DropsByMask()) return;
    Require(*extras.drop_mask != nullptr, "dropMask is null, but keepProb is below 1");
    Require(!HasSinks(), "sink is not supported together with a dropMask");
  }

  void Forward(const Output& maxima, const Output& totals, const Output& out) const {
    std::array<Tensor, 3> results =
        !DropsByMask() ? Lower(l0op::TrainingAttention, query_, key_, value_, mask_, options_)
        : ragged()     ? StoredForward()
                       : Stored().Forward();
    if (HasSinks()) results = WithSinks(results, *extras_.sink, options_.attention);
    const int64_t tokens = given_.query.length(0);
    const auto statistic = [&](const Tensor& x, double filler) {
      return ragged() ? WithAllTokens(Reordered(x, true), tokens, filler) : x;
    };
    Set(out, WithAllTokens(results[0], tokens));
    Set(maxima, statistic(results[1], std::numeric_limits<float>::lowest()));
    Set(totals, statistic(results[2], 0));
  }

  // `given` is the gradient of the result, the result, the maxima and the totals.
  void Backward(std::array<Tensor, 4> given, const std::array<Output, 3>& gradients,
                const std::optional<Output>& of_sink = std::nullopt) const {
    auto& [grad, result, maxima, totals] = given;
    if (ragged()) {
      for (Tensor& x : given) {
        ExpectTokens(x, given_.query);
        x = TokensOf(x, options_.attention.queryLengths);
      }
    }
    l0op::AttentionGradRule(shapes_, query_.dtype(), grad, result, maxima, totals);
    if (ragged()) {
      maxima = Reordered(maxima, false);
      totals = Reordered(totals, false);
    }
    const std::array<Tensor, 3> results = !DropsByMask()
                                              ? Lower(l0op::AttentionGrad, query_, key_, value_,
                                                      mask_, grad, result, maxima, totals, options_)
                                          : ragged() ? StoredBackward(grad)
                                                     : Stored().Backward(grad);
    if (HasSinks()) {
      Set(*of_sink, SinkGradient(given));
    } else if (of_sink) {
      Require(IsAbsent(*of_sink), of_sink->name, " is not supported without sink");
    }
    Set(gradients[0], WithAllTokens(results[0], given_.query.length(0)));
    Set(gradients[1], WithAllTokens(results[1], given_.key.length(0)));
    Set(gradients[2], WithAllTokens(results[2], given_.key.length(0)));
  }

 private:
  // One batch of a call in layout TND.
  struct Batch {
    Tensor Queries(const Tensor& x) const { return Narrow(x, 0, first_query, queries); }
    Tensor Keys(const Tensor& x) const { return Narrow(x, 0, first_key, keys); }

    int64_t first_query, queries, first_key, keys, first_bit;
  };

  bool ragged() const { return options_.attention.layout == AttentionLayout::kTND; }
  bool HasSinks() const { return extras_.sink && !IsAbsent(*extras_.sink); }
  bool DropsByMask() const {
    return extras_.drop_mask && options_.dropout.keep < 1 && NumElements(shapes_.scores) > 0;
  }

  // A bad shape is left for the rule to refuse.
  int64_t KvHeads() const {
    const opzero::AttentionAxes axes = opzero::AxesOf(options_.attention.layout);
    const int64_t heads = given_.heads;
    for (const Tensor& x : {query_, key_}) ExpectRank(x, axes.rank(), axes.rank());
    const int64_t head_size = axes.packed && heads > 0 ? query_.length(2) / heads : 1;
    if (heads < 1 || head_size == 0) return 1;
    const int64_t kv_heads = key_.length(axes.head) / head_size;
    Require(kv_heads > 0 && heads % kv_heads == 0, key_.name, " has shape ", key_.shape(),
            " and so ", kv_heads, " heads, which does not divide heads, ", heads);
    return kv_heads;
  }

  // Every batch reads a corner of the one mask.
  Tensor MaskOfLongest() const {
    ExpectRank(mask_, 2, 2);
    Tensor corner = mask_;
    for (int axis = 0;
         const auto& lengths : {options_.attention.queryLengths, options_.attention.kvLengths}) {
      const int64_t longest = std::ranges::max(lengths);
      if (mask_.length(axis) > longest) corner = Narrow(corner, axis, 0, longest);
      ++axis;
    }
    return corner.Called(mask_.name);
  }

  std::vector<Batch> Batches() const {
    std::vector<Batch> batches;
    Batch next = {};
    for (int64_t batch = 0; batch < shapes_.scores[0]; ++batch) {
      next.queries = options_.attention.queryLengths[batch];
      next.keys = options_.attention.kvLengths[batch];
      batches.push_back(next);
      next.first_query += next.queries;
      next.first_key += next.keys;
      next.first_bit += given_.heads * next.queries * next.keys;
    }
    return batches;
  }

  // Unless the caller asks for TND, each batch's statistics lie as [heads, tokens, copies].
  Tensor Reordered(const Tensor& statistic, bool for_caller) const {
    const int64_t heads = given_.heads;
    const int64_t tokens = statistic.length(0);
    if (!extras_.softmax_layout.empty() || heads == 1 || tokens == 0) return statistic;
    std::vector<int32_t> spans(2 * tokens);
    for (const Batch& batch : Batches()) {
      std::fill_n(spans.begin() + batch.first_query, batch.queries, batch.first_query);
      std::fill_n(spans.begin() + tokens + batch.first_query, batch.queries, batch.queries);
    }
    aclOpExecutor* executor = statistic.executor();
    const Tensor by_token =
        Cast({executor->MakeConstant(spans.data(), {2, tokens, 1}, DataType::kInt32), executor},
             DataType::kInt64);
    const Tensor first = Reshape(Slice(by_token, 0, 0, 1), {tokens, 1});
    const Tensor count = Reshape(Slice(by_token, 0, 1, 1), {tokens, 1});
    const Tensor all_heads = Full(statistic, {}, heads, DataType::kInt64);
    // A batch's rows are a matrix, which is transposed.
    const auto transposed = [](const Expr& place, const Expr& rows, const Expr& columns) {
      const Expr row = place / columns;
      return (place - row * columns) * rows + row;
    };
    const Tensor place = (Iota(statistic, tokens, 0, 2) - first) * heads + Iota(statistic, heads);
    const Tensor source =
        first * heads + Map("TransposedPlace", transposed, place, for_caller ? all_heads : count,
                            for_caller ? count : all_heads);
    return Take(Reshape(statistic, {tokens * heads, l0op::kStatisticCopies}), 0, source);
  }

  Tensor SinkGradient(const std::array<Tensor, 4>& given) const {
    const auto& [grad, result, maxima, totals] = given;
    const auto wide = [&](const Tensor& x) {
      return Cast(ByHeads(x, options_.attention.layout, given_.heads), DataType::kFloat32);
    };
    const Tensor powers = Exp(SinksBeside(*extras_.sink, maxima) - Slice(maxima, -1, 0, 1));
    const Tensor total = Slice(totals, -1, 0, 1);
    const Tensor weights = Where(Eq(total, 0), 0.0, powers / total);
    const Dims others = ragged() ? Dims{0, 2} : Dims{0, 2, 3};
    return Cast(-Sum(weights * wide(grad) * wide(result), others, false), extras_.sink->dtype());
  }

  StoredAttention Stored() const {
    return {query_, key_, value_, mask_, *extras_.drop_mask, options_, shapes_};
  }

  // As a call in layout BSND.
  StoredAttention Stored(const Batch& batch) const {
    l0op::TrainingAttentionOptions options = options_;
    options.attention.layout = AttentionLayout::kBSND;
    options.attention.queryLengths.clear();
    options.attention.kvLengths.clear();
    const Tensor query = Unsqueeze(batch.Queries(query_), 0);
    const Tensor key = Unsqueeze(batch.Keys(key_), 0);
    const Tensor value = Unsqueeze(batch.Keys(value_), 0);
    Tensor mask = mask_;
    if (mask != nullptr) {
      const Tensor whole = Expand(mask_, {shapes_.scores[2], shapes_.scores[3]});
      mask = Slice(Slice(whole, 0, 0, batch.queries), 1, 0, batch.keys);
    }
    const l0op::AttentionShapes shapes =
        l0op::AttentionRule(query, key, value, {nullptr, "scoreBias"}, mask, options.attention);
    return {query, key, value, mask, *extras_.drop_mask, options, shapes, batch.first_bit};
  }

  Tensor Filled(const Shape& shape, double value, DataType dtype) const {
    const Tensor filled = Scratch(Full(query_, {}, 0, dtype), shape);
    Write(filled, value);
    return filled;
  }

  std::array<Tensor, 3> StoredForward() const {
    const std::array results = {
        Filled(shapes_.out, 0, query_.dtype()),
        Filled(shapes_.statistics(), std::numeric_limits<float>::lowest(), DataType::kFloat32),
        Filled(shapes_.statistics(), 0, DataType::kFloat32)};
    for (const Batch& batch : Batches()) {
      if (batch.queries == 0 || batch.keys == 0) continue;
      for (size_t i = 0; const Tensor& part : Stored(batch).Forward()) {
        const Tensor place = batch.Queries(results[i]);
        Write(place, Reshape(i++ == 0 ? part : Permute(part, {0, 2, 1, 3}), place.shape()));
      }
    }
    return results;
  }

  std::array<Tensor, 3> StoredBackward(const Tensor& grad) const {
    const auto zeros = [&](const Tensor& like) { return Filled(like.shape(), 0, like.dtype()); };
    const std::array results = {zeros(query_), zeros(key_), zeros(value_)};
    for (const Batch& batch : Batches()) {
      if (batch.queries == 0 || batch.keys == 0) continue;
      for (size_t i = 0;
           const Tensor& part : Stored(batch).Backward(Unsqueeze(batch.Queries(grad), 0))) {
        const Tensor place = i == 0 ? batch.Queries(results[i]) : batch.Keys(results[i]);
        Write(place, Reshape(part, place.shape()));
        ++i;
      }
    }
    return results;
  }

  FlashArguments given_;
  FlashExtras extras_;
  Tensor query_, key_, value_, mask_;  // Without the tokens that no batch has.
  l0op::TrainingAttentionOptions options_;
  l0op::AttentionShapes shapes_;
};

}  // namespace op
