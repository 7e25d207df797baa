// A call of attention for inference, whichever of its operators makes it.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "operators/products/attention_arguments.h"

namespace op {

struct InferenceArguments {
  Tensor query, key, value, bias, mask;
  IntList query_lengths, kv_lengths;
  int64_t heads, kv_heads;
  double scale;
  Named<int64_t> before, after;
  std::string_view layout;
  Named<int64_t> sparse_mode, precision_mode;

  std::optional<Tensor> table, sink;
  int64_t block_size = 0;
  bool want_lse = false;
  bool may_round = true;
  // FusedInferAttentionScore takes a call with one query in each batch for a decoding step. Then
  // neither the mode, the window nor the query's lengths count.
  bool decodes = true;
};

class InferenceCall {
 public:
  explicit InferenceCall(const InferenceArguments& arguments) : given_(arguments) {
    ExpectType(given_.query, kAttentionTypes);
    ExpectWithin(given_.precision_mode, 0, 3);
    ExpectWithin(given_.sparse_mode, kMaskInWindow, kBand);
    options_ = {.heads = given_.heads,
                .kvHeads = given_.kv_heads == 0 ? given_.heads : given_.kv_heads,
                .scale = given_.scale,
                .wantLse = given_.want_lse || HasSinks(),
                .mayRound = given_.may_round,
                .blockTable = given_.table ? given_.table->value : nullptr};
    ReadLayout();
    tokens_ = given_.query.length(0);
    ragged() ? ReadEnds() : ReadLengths();
    ReadMasks();
  }

  // The result, and the logarithms if they are wanted.
  std::array<Tensor, 2> Run() const {
    auto [result, lse] = Lower(l0op::Attention, given_.query, given_.key, given_.value, given_.bias,
                               given_.mask, options_);
    if (HasSinks()) {
      const Tensor maxima = Maximum(lse, std::numeric_limits<float>::lowest());
      const auto [sunk, largest, total] =
          WithSinks({result, maxima, Exp(lse - maxima)}, *given_.sink, options_);
      result = sunk;
      lse = largest + Log(total);
    }
    if (ragged() && given_.want_lse) lse = WithAllTokens(lse, tokens_, -HUGE_VAL);
    return {InOutputLayout(WithAllTokens(result, tokens_)), lse};
  }

 private:
  bool ragged() const { return options_.layout == AttentionLayout::kTND; }
  bool paged() const { return options_.blockTable != nullptr; }
  bool HasSinks() const { return given_.sink && !IsAbsent(*given_.sink); }
  bool IsDecodingStep() const {
    return given_.decodes && !ragged() &&
           given_.query.length(opzero::AxesOf(options_.layout).token) == 1;
  }

  // A name such as BNSD_BSND gives the inputs' layout, and then the result's.
  void ReadLayout() {
    constexpr std::string_view kPairs[] = {"BNSD_BSND", "BSH_BNSD",  "BSND_BNSD", "BSH_NBSD",
                                           "BSND_NBSD", "BNSD_NBSD", "NTD_TND",   "TND_NTD"};
    std::string_view input = output_ = given_.layout;
    if (std::ranges::count(kPairs, input) > 0) {
      output_ = input.substr(input.find('_') + 1);
      input = input.substr(0, input.find('_'));
    }
    const bool heads_first = input == "NTD" || input == "NSD";
    options_.layout = LayoutArgument(input == "NTD" ? "TND" : input == "NSD" ? "BNSD" : input);
    for (Tensor* x : {&given_.query, &given_.key, &given_.value}) {
      if (x != &given_.query && (paged() || !heads_first)) continue;
      const int rank = heads_first ? 3 : opzero::AxesOf(options_.layout).rank();
      ExpectRank(*x, rank, rank);
      if (heads_first) *x = (ragged() ? Permute(*x, {1, 0, 2}) : Unsqueeze(*x, 0)).Called(x->name);
    }
    Require(given_.block_size >= 0, "blockSize is ", given_.block_size, ", which is negative");
    if (!paged() || given_.block_size == 0) return;
    const Tensor& key = given_.key;
    ExpectRank(key, 3, 4);
    Require(key.length(-2) == given_.block_size, "blockSize is ", given_.block_size, ", but ",
            key.name, " has shape ", key.shape(), " and so pages of ", key.length(-2));
  }

  Tensor InOutputLayout(const Tensor& result) const {
    if (output_ == "NTD") return Permute(result, {1, 0, 2});
    if (output_ == "NSD") return Reshape(result, Shape(std::span(result.shape()).subspan(1)));
    if (output_ == given_.layout) return result;
    const Tensor heads = ByHeads(result, options_.layout, options_.heads);
    if (output_ == "NBSD") return Permute(heads, {1, 0, 2, 3});
    return output_ == "BSND" ? Permute(heads, {0, 2, 1, 3}) : heads;
  }

  // One length serves every batch, and those past the last batch are spare.
  static std::vector<int64_t> ForEachBatch(IntList given, int64_t batches) {
    if (IsAbsent(given)) return {};
    std::vector<int64_t> lengths = given->values;
    if (lengths.size() == 1 || std::ssize(lengths) > batches) {
      lengths.resize(batches, given->values[0]);
    }
    return lengths;
  }

  void ReadLengths() {
    const int64_t batches = given_.query.length(opzero::AxesOf(options_.layout).batch);
    if (!IsDecodingStep()) options_.queryLengths = ForEachBatch(given_.query_lengths, batches);
    options_.kvLengths = ForEachBatch(given_.kv_lengths, batches);
  }

  void ReadEnds() {
    options_.queryLengths = LengthsFromEnds(given_.query_lengths, given_.query);
    given_.query = TokensOf(given_.query, options_.queryLengths);
    if (paged()) {
      options_.kvLengths = ForEachBatch(given_.kv_lengths, std::ssize(options_.queryLengths));
      return;
    }
    options_.kvLengths = LengthsFromEnds(given_.kv_lengths, given_.key);
    ExpectTokens(given_.value, given_.key);
    given_.key = TokensOf(given_.key, options_.kvLengths);
    given_.value = TokensOf(given_.value, options_.kvLengths);
  }

  Shape Scores(const Tensor& bias, const Tensor& mask) const {
    return l0op::AttentionRule(given_.query, given_.key, given_.value, bias, mask, options_).scores;
  }

  void ReadMasks() {
    Tensor& mask = given_.mask;
    Named<int64_t> mode = given_.sparse_mode;
    if (IsDecodingStep()) {
      if (mode >= kCausalFromStart && IsFixedTriangle(mask)) mask.value = nullptr;
      mode.value = kMaskAlone;
    }
    mask = MaskUnder(mode, mask);
    const Tensor none = {nullptr, mask.executor()};
    const Shape scores = Scores(none, none);
    if (IsDecodingStep() && mask != nullptr && mask.rank() == 2 && mask.length(0) == scores[0]) {
      mask = Reshape(mask, {scores[0], 1, 1, mask.length(1)}).Called(mask.name);
    }
    // These two may be made once for the longest sequence that there could be.
    for (Tensor* x : {&given_.bias, &mask}) {
      if (*x == nullptr || x->rank() < 2 || !(paged() || ragged())) continue;
      for (const int axis : {x->rank() - 2, x->rank() - 1}) {
        const int64_t length = scores[axis - x->rank() + 4];
        // Rows that could be meant for the batches are left for the rule to refuse.
        const bool may_be_batches = axis == x->rank() - 2 && length == 1 &&
                                    (IsDecodingStep() || x->length(axis) == scores[0]);
        if (x->length(axis) > length && !may_be_batches)
          *x = Narrow(*x, axis, 0, length).Called(x->name);
      }
    }
    Scores(given_.bias, mask);
    options_.window = WindowUnder(mode, mask != nullptr, Limit(given_.before), Limit(given_.after));
    if (given_.decodes && given_.sparse_mode == kMaskInWindow && mask == nullptr) {
      ExpectNoWindow(given_.before, scores);
      if (!IsDecodingStep()) ExpectNoWindow(given_.after, scores);
    }
  }

  // Clients say "no limit" with 65535 or the largest int, however long the sequences are.
  static int64_t Limit(int64_t tokens) {
    const bool is_none = tokens == std::numeric_limits<uint16_t>::max() ||
                         tokens == std::numeric_limits<int32_t>::max();
    return is_none ? std::numeric_limits<int64_t>::max() : tokens;
  }

  // Clients disagree on whether such a window counts.
  static void ExpectNoWindow(Named<int64_t> tokens, const Shape& scores) {
    Require(Limit(tokens) >= std::max(scores[2], scores[3]) - 1, tokens.name, " is ", tokens.value,
            ", but with sparseMode 0 a window that hides keys needs a mask");
  }

  InferenceArguments given_;
  l0op::AttentionOptions options_;
  std::string_view output_;
  int64_t tokens_;  // The length of the query's first axis, with any tokens that no batch has.
};

}  // namespace op
