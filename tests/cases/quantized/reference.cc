#include "tests/cases/quantized/reference.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tests/reference/movement.h"

namespace ref {
namespace {

std::vector<double> Numbers(const std::optional<Array>& array, const Dims& shape) {
  std::vector<double> numbers(Count(shape));
  if (!array) return numbers;
  const Array expanded = array->shape() == shape ? *array : Expand(*array, shape);
  for (int64_t i = 0; i < expanded.size(); ++i) {
    numbers[i] = static_cast<double>(expanded.Get(i).real);
  }
  return numbers;
}

}  // namespace

Array QuantizedMatMul(const QuantizedInputs& inputs, bool may_round_weights) {
  const int64_t depth = inputs.weight.shape()[0];
  const int64_t columns = inputs.weight.shape()[1];
  const int64_t group_size = inputs.group_size == 0 ? depth + 1 : inputs.group_size;
  const Dims groups = {(depth + group_size - 1) / group_size, columns};
  const std::vector<double> x = Numbers(inputs.x, inputs.x.shape());
  const std::vector<double> scale = Numbers(inputs.scale, groups);
  const std::vector<double> offset = Numbers(inputs.offset, groups);
  const std::vector<double> bias = Numbers(inputs.bias, {1, columns});
  std::vector<double> weight = Numbers(inputs.weight, inputs.weight.shape());
  for (int64_t i = 0; i < depth * columns; ++i) {
    const int64_t group = i / columns / group_size * columns + i % columns;
    weight[i] = (weight[i] + offset[group]) * scale[group];
  }
  // Half a unit in the last place, which for float16's subnormals is fixed.
  const auto rounding_of = [&](double value) {
    if (!may_round_weights) return 0.0;
    const double least_normal = inputs.x.dtype() == ACL_FLOAT16 ? 0x1p-14 : 0x1p-126;
    return std::max(std::abs(value), least_normal) * Epsilon(inputs.x.dtype()) / 2;
  };

  Dims shape = inputs.x.shape();
  shape.back() = columns;
  Array out(inputs.x.dtype(), shape);
  for (int64_t i = 0; i < out.size(); ++i) {
    double sum = bias[i % columns];
    double magnitude = std::abs(sum);
    double roundings = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double left = x[i / columns * depth + k];
      const double right = weight[k * columns + i % columns];
      sum += left * right;
      magnitude += std::abs(left * right);
      roundings += std::abs(left) * rounding_of(right);
    }
    out.SetApproximately(i, sum, 0, 4 * Epsilon(ACL_FLOAT) * magnitude + roundings);
  }
  return out;
}

}  // namespace ref
