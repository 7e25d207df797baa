#include "tests/cases/attention/reference.h"

#include <algorithm>
#include <cmath>
#include <vector>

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

}  // namespace

Attended Attention(const AttentionInputs& inputs, bool tokens_first) {
  const Dims& shape = inputs.query.shape();
  const Dims& value_shape = inputs.value.shape();
  const int64_t key_size = shape[3];
  const int64_t keys = value_shape[2];
  const int64_t value_size = value_shape[3];
  const std::vector<double> query = Numbers(inputs.query);
  const std::vector<double> key = Numbers(inputs.key);
  const std::vector<double> value = Numbers(inputs.value);
  const std::vector<double> biases = Biases(inputs, {shape[0], shape[1], shape[2], keys});
  const auto in_out = [&](Dims dims, int64_t last) {
    if (tokens_first) std::swap(dims[1], dims[2]);
    dims[3] = last;
    return dims;
  };
  Attended result = {Array(inputs.query.dtype(), in_out(shape, value_size)),
                     Array(ACL_FLOAT, {shape[0], shape[1], shape[2], 1})};

  ForEachIndex(result.lse.shape(), [&](const Dims& index, int64_t row) {
    const int64_t kv_head = index[1] / (shape[1] / value_shape[1]);
    const int64_t first_key = (index[0] % value_shape[0] * value_shape[1] + kv_head) * keys;
    std::vector<std::pair<int64_t, double>> scores;
    double maximum = -kInf;
    double largest_terms = 0;
    for (int64_t j = 0; j < keys; ++j) {
      double score = biases[row * keys + j];
      if (score == -kInf) continue;
      double terms = std::abs(score);
      for (int64_t i = 0; i < key_size; ++i) {
        const double term =
            inputs.scale * query[row * key_size + i] * key[(first_key + j) * key_size + i];
        score += term;
        terms += std::abs(term);
      }
      scores.emplace_back(first_key + j, score);
      maximum = std::max(maximum, score);
      largest_terms = std::max(largest_terms, terms);
    }
    double total = 0;
    for (auto& [j, score] : scores) total += score = std::exp(score - maximum);
    // A score's absolute error is its weight's relative one.
    const double error = Epsilon(ACL_FLOAT) * (4 * largest_terms + 16);
    SetWithin(result.lse, row, maximum + std::log(total), error);
    for (int64_t i = 0; i < value_size; ++i) {
      double sum = 0;
      double magnitude = 0;
      for (const auto& [j, weight] : scores) {
        sum += weight / total * value[j * value_size + i];
        magnitude += weight / total * std::abs(value[j * value_size + i]);
      }
      SetWithin(result.out, Flatten(in_out(index, i), result.out.shape()), sum, error * magnitude);
    }
  });
  return result;
}

}  // namespace ref
