#include "tests/cases/attention/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/random/reference.h"
#include "tests/reference/movement.h"

namespace ref {
namespace {

std::vector<double> Numbers(const Array& array) {
  std::vector<double> numbers(array.size());
  for (int64_t i = 0; i < array.size(); ++i) numbers[i] = static_cast<double>(array.Get(i).real);
  return numbers;
}

std::vector<double> Biases(const AttentionInputs& inputs, const Dims& shape) {
  std::vector<double> biases =
      inputs.bias ? Numbers(Expand(*inputs.bias, shape)) : std::vector<double>(Count(shape));
  if (!inputs.mask) return biases;
  const Array mask = Expand(*inputs.mask, shape);
  for (int64_t i = 0; i < mask.size(); ++i) {
    if (mask.GetInteger(i) != 0) biases[i] = -kInf;
  }
  return biases;
}

void SetWithin(Array& array, int64_t position, double exact, double error) {
  if (std::isfinite(exact)) {
    array.SetApproximately(position, exact, 0, error);
  } else {
    array.Set(position, exact);
  }
}

Dims OrderOf(std::string_view layout) {
  if (layout == "BNSD") return {0, 1, 2, 3};
  return layout == "SBH" ? Dims{2, 0, 1, 3} : Dims{0, 2, 1, 3};
}

Array WithHeadsPacked(const Array& array, std::string_view layout) {
  const Dims& shape = array.shape();
  return layout.back() == 'H' ? array.Reshaped({shape[0], shape[1], shape[2] * shape[3]}) : array;
}

// Sums of terms that each have a relative error, for a tensor of shape [B, N, S, D].
class Sums {
 public:
  explicit Sums(const Dims& shape) : shape_(shape), sums_(Count(shape)), errors_(Count(shape)) {}

  void Add(int64_t position, double term, double error) {
    sums_[position] += term;
    errors_[position] += error;
  }

  Array As(aclDataType dtype, std::string_view layout) const {
    const auto ordered = [order = OrderOf(layout)](const Dims& dims) {
      return Dims{dims[order[0]], dims[order[1]], dims[order[2]], dims[3]};
    };
    Array array(dtype, ordered(shape_));
    ForEachIndex(shape_, [&](const Dims& index, int64_t at) {
      SetWithin(array, Flatten(ordered(index), array.shape()), sums_[at], errors_[at]);
    });
    return WithHeadsPacked(array, layout);
  }

 private:
  Dims shape_;
  std::vector<double> sums_, errors_;
};

// The most that a factor of a product changes by being rounded, if it may be.
class Rounding {
 public:
  explicit Rounding(const AttentionInputs& inputs, int times = 1) {
    if (!inputs.rounds_weights) return;
    relative_ = times * Epsilon(inputs.query.dtype()) / 2;
    if (inputs.query.dtype() == ACL_FLOAT16) least_ = 0x1p-25;  // Half of a subnormal's step.
  }

  double OfProduct(double rounded, double other) const {
    return (relative_ * std::abs(rounded) + least_) * std::abs(other);
  }

 private:
  double relative_ = 0;
  double least_ = 0;
};

struct SeenKey {
  int64_t number;  // Counted through every head.
  double weight;
  double kept;  // Dropout's factor.
};

struct SoftmaxRow {
  int64_t number;
  std::vector<SeenKey> keys;
  double maximum = -kInf;
  double total = 0;
  double error = 0;  // A score's absolute error, which is its weight's relative one.
};

void ForEachRow(const AttentionInputs& inputs,
                const std::function<void(const SoftmaxRow&)>& visit) {
  const Dims& shape = inputs.query.shape();
  const Dims& key_shape = inputs.key.shape();
  const int64_t key_size = shape[3];
  const int64_t keys = key_shape[2];
  const int64_t drawn_keys = (keys + 3) / 4 * 4;
  const Dims rows = {shape[0], shape[1], shape[2]};
  const std::vector<double> query = Numbers(inputs.query);
  const std::vector<double> key = Numbers(inputs.key);
  const std::vector<double> biases = Biases(inputs, {shape[0], shape[1], shape[2], keys});
  const std::vector<double> draws = inputs.keep == 1
                                        ? std::vector<double>(Count(rows) * drawn_keys)
                                        : Numbers(Uniform(ACL_FLOAT, {Count(rows), drawn_keys}, 0,
                                                          1, inputs.seed, inputs.offset));
  ForEachIndex(rows, [&](const Dims& index, int64_t number) {
    const int64_t kv_head = index[1] / (shape[1] / key_shape[1]);
    const int64_t first_key = (index[0] % key_shape[0] * key_shape[1] + kv_head) * keys;
    SoftmaxRow row = {number};
    double largest_terms = 0;
    for (int64_t j = 0; j < keys; ++j) {
      double score = biases[number * keys + j];
      if (score == -kInf) continue;
      double terms = std::abs(score);
      for (int64_t i = 0; i < key_size; ++i) {
        const double term =
            inputs.scale * query[number * key_size + i] * key[(first_key + j) * key_size + i];
        score += term;
        terms += std::abs(term);
      }
      const bool kept = draws[number * drawn_keys + j] < inputs.keep;
      row.keys.push_back({first_key + j, score, kept ? 1 / inputs.keep : 0});
      row.maximum = std::max(row.maximum, score);
      largest_terms = std::max(largest_terms, terms);
    }
    for (SeenKey& seen : row.keys) row.total += seen.weight = std::exp(seen.weight - row.maximum);
    for (SeenKey& seen : row.keys) seen.weight /= row.total;
    row.error = Epsilon(ACL_FLOAT) * (4 * largest_terms + 16);
    visit(row);
  });
}

}  // namespace

Array InLayout(const Array& bnsd, std::string_view layout) {
  return WithHeadsPacked(Permute(bnsd, OrderOf(layout)), layout);
}

Attended Attention(const AttentionInputs& inputs, std::string_view layout) {
  constexpr int64_t kCopies = 8;
  const Dims& shape = inputs.query.shape();
  const int64_t value_size = inputs.value.shape()[3];
  const std::vector<double> value = Numbers(inputs.value);
  Sums out({shape[0], shape[1], shape[2], value_size});
  Array lse(ACL_FLOAT, {shape[0], shape[1], shape[2], 1});
  Array maxima(ACL_FLOAT, {shape[0], shape[1], shape[2], kCopies},
               {std::numeric_limits<float>::lowest()});
  Array totals(ACL_FLOAT, maxima.shape());
  const Rounding rounding(inputs);
  ForEachRow(inputs, [&](const SoftmaxRow& row) {
    SetWithin(lse, row.number, row.maximum + std::log(row.total), row.error);
    for (int64_t copy = 0; copy < kCopies && !row.keys.empty(); ++copy) {
      SetWithin(maxima, row.number * kCopies + copy, row.maximum, row.error);
      SetWithin(totals, row.number * kCopies + copy, row.total, row.error * row.total);
    }
    for (const SeenKey& seen : row.keys) {
      for (int64_t i = 0; i < value_size; ++i) {
        const double element = value[seen.number * value_size + i];
        const double term = seen.weight * seen.kept * element;
        out.Add(row.number * value_size + i, term,
                row.error * std::abs(term) + rounding.OfProduct(seen.weight, element));
      }
    }
  });
  return {out.As(inputs.query.dtype(), layout), lse, maxima, totals};
}

AttentionGradients AttentionGrad(const AttentionInputs& inputs, const Array& out,
                                 const Array& out_grad, std::string_view layout) {
  const int64_t key_size = inputs.key.shape()[3];
  const int64_t value_size = inputs.value.shape()[3];
  const std::vector<double> query = Numbers(inputs.query);
  const std::vector<double> key = Numbers(inputs.key);
  const std::vector<double> value = Numbers(inputs.value);
  const std::vector<double> result = Numbers(out);
  const std::vector<double> grad = Numbers(out_grad);
  Sums of_query(inputs.query.shape());
  Sums of_key(inputs.key.shape());
  Sums of_value(inputs.value.shape());
  const Rounding for_rows(inputs);
  // Each head's share of a group's gradient is rounded too.
  const Rounding for_keys(inputs, inputs.query.shape()[1] > inputs.key.shape()[1] ? 2 : 1);
  ForEachRow(inputs, [&](const SoftmaxRow& row) {
    for (const SeenKey& seen : row.keys) {
      double slope = 0;
      double terms = 0;
      for (int64_t i = 0; i < value_size; ++i) {
        const int64_t in_row = row.number * value_size + i;
        const int64_t in_key = seen.number * value_size + i;
        const double share = seen.weight * seen.kept * grad[in_row];
        of_value.Add(in_key, share,
                     row.error * std::abs(share) + for_keys.OfProduct(seen.weight, grad[in_row]));
        const double of_mean = seen.weight * grad[in_row] * result[in_row];
        slope += inputs.scale * (share * value[in_key] - of_mean);
        terms += inputs.scale * (std::abs(share * value[in_key]) + std::abs(of_mean));
      }
      for (int64_t i = 0; i < key_size; ++i) {
        const int64_t in_row = row.number * key_size + i;
        const int64_t in_key = seen.number * key_size + i;
        of_query.Add(
            in_row, slope * key[in_key],
            row.error * std::abs(terms * key[in_key]) + for_rows.OfProduct(slope, key[in_key]));
        of_key.Add(
            in_key, slope * query[in_row],
            row.error * std::abs(terms * query[in_row]) + for_keys.OfProduct(slope, query[in_row]));
      }
    }
  });
  const aclDataType dtype = inputs.query.dtype();
  return {of_query.As(dtype, layout), of_key.As(dtype, layout), of_value.As(dtype, layout)};
}

}  // namespace ref
