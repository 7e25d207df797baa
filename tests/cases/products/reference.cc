#include "tests/cases/products/reference.h"

#include <cmath>
#include <functional>

namespace ref {
namespace {

std::vector<double> Numbers(const Array& x) {
  std::vector<double> numbers(x.size());
  for (int64_t i = 0; i < x.size(); ++i) numbers[i] = static_cast<double>(x.Get(i).real);
  return numbers;
}

Dims ResultShape(const Dims& x, const Dims& weight, const Window& window) {
  Dims shape = {x[0], window.transposed ? weight[1] * window.groups : weight[0]};
  for (size_t i = 0; i + 2 < x.size(); ++i) {
    const int64_t reach = window.dilation[i] * (weight[i + 2] - 1) + 1 - 2 * window.padding[i];
    shape.push_back(window.transposed
                        ? (x[i + 2] - 1) * window.stride[i] + reach + window.output_padding[i]
                        : (x[i + 2] - reach) / window.stride[i] + 1);
  }
  return shape;
}

// Visits the positions of each element of x, the weight that multiplies it, and the result that
// the product goes to.
void ForEachProduct(const Dims& x, const Dims& weight, const Window& window,
                    const std::function<void(int64_t x, int64_t weight, int64_t result)>& visit) {
  const Dims result = ResultShape(x, weight, window);
  // The window slides over `covered`, and has one stop for each element of `stops`.
  const Dims& covered = window.transposed ? result : x;
  const Dims& stops = window.transposed ? x : result;
  const Dims filter(weight.begin() + 1, weight.end());
  Dims at(x.size());
  ForEachIndex(stops, [&](const Dims& stop, int64_t stop_position) {
    const int64_t group = stop[1] / (weight[0] / window.groups);
    ForEachIndex(filter, [&](const Dims& tap, int64_t tap_position) {
      at[0] = stop[0];
      at[1] = group * weight[1] + tap[0];
      for (size_t i = 0; i + 2 < x.size(); ++i) {
        at[i + 2] =
            stop[i + 2] * window.stride[i] + tap[i + 1] * window.dilation[i] - window.padding[i];
        if (at[i + 2] < 0 || at[i + 2] >= covered[i + 2]) return;
      }
      const int64_t position = Flatten(at, covered);
      visit(window.transposed ? stop_position : position, stop[1] * Count(filter) + tap_position,
            window.transposed ? position : stop_position);
    });
  });
}

}  // namespace

// Rounding errors of either sign grow as the square root of their number.
double Sums::Sum::Error() const {
  return (1 + std::sqrt(static_cast<double>(terms))) * Epsilon(ACL_FLOAT) * magnitude;
}

void Sums::Add(int64_t position, double term) {
  Sum& sum = sums_[position];
  sum.value += term;
  sum.magnitude += std::abs(term);
  ++sum.terms;
}

Sums Sums::Plus(const Array& x, double beta, double alpha) const {
  const std::vector<double> terms = Numbers(Expand(x, shape_));
  Sums result = *this;
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    result.sums_[i].value *= alpha;
    result.sums_[i].magnitude *= std::abs(alpha);
    result.Add(i, beta * terms[i]);
  }
  return result;
}

Array Sums::Rounded(aclDataType dtype, double term_error) const {
  Array result(dtype, shape_);
  for (int64_t i = 0; i < result.size(); ++i) {
    const Sum& sum = sums_[i];
    result.SetApproximately(i, sum.value, 0, sum.Error() + term_error * sum.magnitude);
  }
  return result;
}

Array Sums::RoundedWithBias(const Array& bias, aclDataType dtype) const {
  Dims along_channels(shape_.size(), 1);
  along_channels[1] = bias.size();
  const Sums biased = Plus(bias.Reshaped(along_channels));
  Array result(dtype, shape_);
  for (int64_t i = 0; i < result.size(); ++i) {
    const double early_rounding = std::abs(sums_[i].value) * Epsilon(dtype) / 2;
    result.SetApproximately(i, biased.sums_[i].value, 0, biased.sums_[i].Error() + early_rounding);
  }
  return result;
}

Sums MatMul(const Array& a, const Array& b) {
  const int64_t inner = a.shape().back();
  const int64_t rows = a.rank() == 1 ? 1 : a.shape()[a.rank() - 2];
  const int64_t columns = b.rank() == 1 ? 1 : b.shape().back();
  const auto batch_of = [](const Array& x) {
    return x.rank() == 1 ? Dims() : Dims(x.shape().begin(), x.shape().end() - 2);
  };
  const Dims batch = BroadcastShapes(batch_of(a), batch_of(b));
  const auto stacked = [&](const Array& x, int64_t height, int64_t width) {
    Dims shape = batch;
    shape.insert(shape.end(), {height, width});
    return Numbers(Expand(x.rank() == 1 ? x.Reshaped({height, width}) : x, shape));
  };
  const std::vector<double> left = stacked(a, rows, inner);
  const std::vector<double> right = stacked(b, inner, columns);
  Dims shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  Sums sums(shape);
  for (int64_t row = 0; row < Count(batch) * rows; ++row) {
    for (int64_t k = 0; k < inner; ++k) {
      for (int64_t column = 0; column < columns; ++column) {
        sums.Add(row * columns + column,
                 left[row * inner + k] * right[(row / rows * inner + k) * columns + column]);
      }
    }
  }
  return sums;
}

Sums Convolution(const Array& x, const Array& weight, const Window& window) {
  const std::vector<double> inputs = Numbers(x);
  const std::vector<double> weights = Numbers(weight);
  Sums sums(ResultShape(x.shape(), weight.shape(), window));
  ForEachProduct(x.shape(), weight.shape(), window,
                 [&](int64_t i, int64_t w, int64_t o) { sums.Add(o, inputs[i] * weights[w]); });
  return sums;
}

ConvolutionGradients ConvolutionBackward(const Array& grad, const Array& x, const Array& weight,
                                         const Window& window) {
  const std::vector<double> grads = Numbers(grad);
  const std::vector<double> inputs = Numbers(x);
  const std::vector<double> weights = Numbers(weight);
  ConvolutionGradients result{Sums(x.shape()), Sums(weight.shape()), Sums({grad.shape()[1]})};
  ForEachProduct(x.shape(), weight.shape(), window, [&](int64_t i, int64_t w, int64_t o) {
    result.x.Add(i, grads[o] * weights[w]);
    result.weight.Add(w, grads[o] * inputs[i]);
  });
  ForEachIndex(grad.shape(),
               [&](const Dims& index, int64_t o) { result.bias.Add(index[1], grads[o]); });
  return result;
}

}  // namespace ref
