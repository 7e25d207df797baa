#include "tests/cases/norms/reference.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/reference/movement.h"
#include "tests/reference/reduction.h"

namespace ref {
namespace {

// Relative, for a sum of this many terms and a few more steps.
Real ErrorOf(int64_t terms, aclDataType dtype) {
  return (12 + std::log2(static_cast<Real>(terms + 1))) * Epsilon(ComputeType(dtype));
}

}  // namespace

Normalized Normalize(const Array& x, const Normalization& how) {
  const int64_t n = how.row_length;
  const Array statistic(ComputeType(x.dtype()), {x.size() / n});
  Normalized result = {x, statistic, statistic};
  const Array weight = Expand(how.weight.value_or(Array(ACL_FLOAT, {}, {1})), x.shape());
  const Array bias = Expand(how.bias.value_or(Array(ACL_FLOAT, {})), x.shape());
  const Real error = ErrorOf(n, x.dtype());
  for (int64_t row = 0; row < statistic.size(); ++row) {
    Real mean = 0;
    Real mean_error = 0;
    for (int64_t i = row * n; how.centred && i < (row + 1) * n; ++i) {
      mean += x.Get(i).real / n;
      mean_error += error * std::abs(x.Get(i).real) / n;
    }
    Real square = how.eps;
    for (int64_t i = row * n; i < (row + 1) * n; ++i) {
      square += (x.Get(i).real - mean) * (x.Get(i).real - mean) / n;
    }
    const Real rstd = 1 / std::sqrt(square);
    // A wrong mean adds its error's square to the variance.
    const Real rstd_error = error + mean_error * mean_error / square;
    result.mean.SetApproximately(row, mean, 0, mean_error);
    result.rstd.SetApproximately(row, rstd, 0, rstd * rstd_error);
    for (int64_t i = row * n; i < (row + 1) * n; ++i) {
      const Real scale = rstd * weight.Get(i).real;
      const Real scaled = (x.Get(i).real - mean) * scale;
      result.out.SetApproximately(i, scaled + bias.Get(i).real, 0,
                                  std::abs(scaled) * rstd_error + std::abs(scale) * mean_error +
                                      std::abs(bias.Get(i).real) * Epsilon(statistic.dtype()));
    }
  }
  return result;
}

Array VectorNorm(const Array& x, double p, const Dims& dims, bool keep_dims) {
  const Dims kept = Sum(x, dims, true).shape();
  std::vector<std::vector<Real>> rows(Count(kept));
  ForEachIndex(x.shape(), [&](Dims index, int64_t position) {
    for (size_t axis = 0; axis < kept.size(); ++axis) index[axis] %= kept[axis];
    rows[Flatten(index, kept)].push_back(std::abs(x.Get(position).real));
  });
  Array result(x.dtype(), Sum(x, dims, keep_dims).shape());
  for (int64_t i = 0; i < result.size(); ++i) {
    const std::vector<Real>& row = rows[i];
    Real norm = 0;
    if (std::isinf(p)) {
      norm = p > 0 ? std::ranges::max(row) : std::ranges::min(row);
    } else if (p == 0) {
      norm = std::ssize(row) - std::ranges::count(row, 0);
    } else {
      for (const Real magnitude : row) norm += std::pow(magnitude, p);
      norm = std::pow(norm, 1 / Real{p});
    }
    const bool exact = std::isinf(p) || p == 0;
    result.SetApproximately(i, norm, 0,
                            exact ? 0 : norm * ErrorOf(std::ssize(row), x.dtype()) / std::abs(p));
  }
  return result;
}

CrossEntropy SoftmaxCrossEntropy(const Array& logits, const Array& labels) {
  CrossEntropy result = {Array(logits.dtype(), {logits.shape().begin(), logits.shape().end() - 1}),
                         logits};
  const int64_t n = logits.shape().back();
  const Real error = ErrorOf(n, logits.dtype());
  ForEachLine(logits.shape(), -1, [&](const Dims& row) {
    Real largest = -kInf;
    for (const int64_t i : row) largest = std::max(largest, logits.Get(i).real);
    Real total = 0;
    for (const int64_t i : row) total += std::exp(logits.Get(i).real - largest);
    Real loss = 0;
    Real magnitude = 0;
    for (const int64_t i : row) {
      const Real surprise = std::log(total) + largest - logits.Get(i).real;
      const Real label = labels.Get(i).real;
      loss += label * surprise;
      magnitude += std::abs(label) * (1 + surprise);
      result.gradient.SetApproximately(
          i, std::exp(-surprise) - label, 0,
          error * (std::exp(-surprise) * (1 + surprise) + std::abs(label)));
    }
    result.loss.SetApproximately(row[0] / n, loss, 0, error * magnitude);
  });
  return result;
}

Array TriangularProduct(const Array& a, const Array& x, bool upper, bool transpose,
                        bool unit_diagonal) {
  const int64_t n = a.shape().back();
  const int64_t k = x.shape().back();
  Array b = x;
  for (int64_t position = 0; position < b.size(); ++position) {
    const int64_t batch = position / (n * k);
    const int64_t i = position / k % n;
    Real sum = 0;
    for (int64_t j = 0; j < n; ++j) {
      const int64_t row = transpose ? j : i;
      const int64_t column = transpose ? i : j;
      if (upper ? column < row : column > row) continue;
      const Real factor = unit_diagonal && i == j ? 1 : a.Get((batch * n + row) * n + column).real;
      sum += factor * x.Get((batch * n + j) * k + position % k).real;
    }
    b.Set(position, Value(b.dtype(), sum));
  }
  return b;
}

}  // namespace ref
