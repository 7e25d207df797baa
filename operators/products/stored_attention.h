// Training attention whose dropout is a mask of bits, which the attention kernels do not read. It
// is made of matmuls, and stores the scores of one block of queries at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "operators/products/attention_arguments.h"

namespace op {

class StoredAttention {
 public:
  // The arguments, `drop_mask` aside, have passed l0op::AttentionRule, and there is a score. Its
  // bit in `drop_mask` is `first_bit`.
  StoredAttention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                  const Tensor& drop_mask, const l0op::TrainingAttentionOptions& options,
                  const l0op::AttentionShapes& shapes, int64_t first_bit = 0)
      : options_(options),
        shapes_(shapes),
        query_(query),
        key_(key),
        value_(value),
        mask_(mask),
        drop_mask_(drop_mask),
        first_bit_(first_bit) {}

  // As l0op::TrainingAttention.
  std::array<Tensor, 3> Forward() const {
    const Tensor result = ForEachQuery(KvHeads(value_).length(3));
    const Tensor all_maxima = ForEachQuery(1);
    const Tensor all_totals = ForEachQuery(1);
    for (Queries block = From(0); block.count > 0; block = From(block.end())) {
      const auto [weights, maxima, totals] = Softmax(block);
      block.Write(all_maxima, maxima);
      block.Write(all_totals, totals);
      block.Write(result, MatrixProduct(Grouped(weights * Keeps(block)), KvHeads(value_)));
    }
    return {LaidOut(result, shapes_.out), Expand(all_maxima, shapes_.statistics()),
            Expand(all_totals, shapes_.statistics())};
  }

  // As l0op::AttentionGrad.
  std::array<Tensor, 3> Backward(const Tensor& grad_result) const {
    const Tensor of_query = ForEachQuery(KvHeads(key_).length(3));
    const Tensor of_key = Sums(KvHeads(key_).shape());
    const Tensor of_value = Sums(KvHeads(value_).shape());
    for (Queries block = From(0); block.count > 0; block = From(block.end())) {
      const Tensor weights = Softmax(block)[0];
      const Tensor kept = weights * Keeps(block);
      const Tensor grad = QueryHeads(grad_result, block);
      const Tensor terms = kept * AgainstKeys(grad, value_, block);
      const Tensor of_scores =
          Grouped((terms - weights * Sum(terms, -1)) * options_.attention.scale);
      const auto add = [&](const Tensor& sums, const Tensor& by_score, const Tensor& by_query) {
        Tensor share = MatrixProduct(MatrixTranspose(by_score), by_query);
        if (sums.length(0) == 1) share = Sum(share, 0);
        Write(sums, block.first == 0 ? share : sums + share);
      };
      block.Write(of_query, MatrixProduct(of_scores, KvHeads(key_)));
      add(of_key, of_scores, QueryHeads(query_, block));
      add(of_value, Grouped(kept), grad);
    }
    return {LaidOut(of_query, query_.shape()), LaidOut(of_key, key_.shape()),
            LaidOut(of_value, value_.shape())};
  }

 private:
  // A run of the third axis of [batch, heads, queries, any].
  struct Queries {
    int64_t end() const { return first + count; }
    Tensor Of(const Tensor& x) const { return Slice(x, 2, first, count); }
    void Write(const Tensor& whole, const Tensor& part) const {
      const Tensor place = Narrow(whole, 2, first, count);
      op::Write(place, Reshape(part, place.shape()));
    }

    int64_t first;
    int64_t count;
  };

  Queries From(int64_t first) const {
    constexpr int64_t kMost = 128;
    return {first, std::min(kMost, shapes_.scores[2] - first)};
  }

  Tensor Sums(const Shape& shape) const {
    return Scratch(Full(query_, {}, 0, DataType::kFloat32), shape);
  }
  Tensor ForEachQuery(int64_t width) const {
    Shape shape = shapes_.scores;
    shape.back() = width;
    return Sums(shape);
  }

  AttentionLayout layout() const { return options_.attention.layout; }
  Tensor KvHeads(const Tensor& x) const { return ByHeads(x, layout(), options_.attention.kvHeads); }
  Tensor QueryHeads(const Tensor& x, Queries block) const {
    return Grouped(block.Of(ByHeads(x, layout(), options_.attention.heads)));
  }

  // The query heads that share a head of keys become one, with all their rows.
  Tensor Grouped(const Tensor& x) const {
    const int64_t kv_heads = options_.attention.kvHeads;
    return Reshape(x, {x.length(0), kv_heads, x.length(1) / kv_heads * x.length(2), x.length(3)});
  }

  Tensor LaidOut(const Tensor& x, const Shape& shape) const {
    return Cast(InLayout(x, layout(), shape), query_.dtype());
  }

  Tensor AgainstKeys(const Tensor& rows, const Tensor& by_key, Queries block) const {
    Shape shape = shapes_.scores;
    shape[2] = block.count;
    return Reshape(MatrixProduct(rows, MatrixTranspose(KvHeads(by_key))), shape);
  }

  // The weights, and each row's largest score and total.
  std::array<Tensor, 3> Softmax(Queries block) const {
    const Tensor ahead =
        Iota(query_, shapes_.scores[3]) - (Iota(query_, block.count, 0, 2) + block.first);
    const l0op::AttentionWindow window = l0op::ClampedWindow(options_.attention, shapes_);
    Tensor hidden = Either(ahead > window.after, -ahead > window.before);
    if (mask_ != nullptr) hidden = Either(hidden, Truth(block.Of(Expand(mask_, shapes_.scores))));
    const Tensor products = AgainstKeys(QueryHeads(query_, block), key_, block);
    const Tensor scores = Where(hidden, -HUGE_VAL, products * options_.attention.scale);
    const Tensor maxima = Maximum(Amax(scores, -1), std::numeric_limits<float>::lowest());
    const Tensor powers = Exp(scores - maxima);
    const Tensor totals = Sum(powers, -1);
    // A row that sees a key has a total of at least 1.
    return {powers / Maximum(totals, 1), maxima, totals};
  }

  // The factor of each weight.
  Tensor Keeps(Queries block) const {
    const int64_t bytes = (first_bit_ + NumElements(shapes_.scores) - 1) / 8 + 1;
    ExpectType(drop_mask_, {DataType::kUInt8});
    Require(drop_mask_.rank() == 1 && drop_mask_.length(0) >= bytes, drop_mask_.name, " has shape ",
            drop_mask_.shape(), ", but must be a list of at least ", bytes, " bytes");
    const Shape& scores = shapes_.scores;
    const Tensor heads = Reshape(Iota(query_, scores[0] * scores[1]), {scores[0], scores[1], 1, 1});
    const Tensor rows = heads * scores[2] + (Iota(query_, block.count, 0, 2) + block.first);
    const Tensor places = rows * scores[3] + Iota(query_, scores[3]) + first_bit_;
    const auto byte_of = [](const Expr& place) { return ShiftRight(place, 3); };
    const auto bit_of = [](const Expr& byte, const Expr& place) {
      return ShiftRight(byte, place & 7) & 1;
    };
    const Tensor own_bytes = Take(drop_mask_, 0, Map("ByteOfBit", byte_of, places));
    const Tensor bits = Map("BitOfByte", bit_of, own_bytes, Cast(places, DataType::kUInt8));
    return Cast(bits, DataType::kFloat32) * (1 / options_.dropout.keep);
  }

  l0op::TrainingAttentionOptions options_;
  l0op::AttentionShapes shapes_;
  Tensor query_, key_, value_, mask_, drop_mask_;
  int64_t first_bit_;
};

}  // namespace op
