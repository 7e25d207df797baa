// Matmul and convolution in plain loops.
#pragma once

#include <vector>

#include "tests/reference/reference.h"

namespace ref {

// Sums of products before they are rounded, with what bounds their error in float32.
class Sums {
 public:
  explicit Sums(Dims shape) : shape_(std::move(shape)), sums_(Count(shape_)) {}

  const Dims& shape() const { return shape_; }
  void Add(int64_t position, double term);
  // alpha * these + beta * x, where x broadcasts.
  Sums Plus(const Array& x, double beta = 1, double alpha = 1) const;

  // Accepts float32 accumulation in any order, and each term off by the fraction `term_error`.
  Array Rounded(aclDataType dtype, double term_error = 0) const;
  // Adds a bias along axis 1, before which the sum may be rounded to `dtype`.
  Array RoundedWithBias(const Array& bias, aclDataType dtype) const;

 private:
  struct Sum {
    double Error() const;

    double value = 0;
    double magnitude = 0;
    int64_t terms = 0;
  };

  Dims shape_;
  std::vector<Sum> sums_;
};

Sums MatMul(const Array& a, const Array& b);

// Each list has an entry per spatial axis.
struct Window {
  Dims stride;
  Dims padding;
  Dims dilation;
  int64_t groups = 1;
  bool transposed = false;
  Dims output_padding;
};

Sums Convolution(const Array& x, const Array& weight, const Window& window);

struct ConvolutionGradients {
  Sums x;
  Sums weight;
  Sums bias;
};

ConvolutionGradients ConvolutionBackward(const Array& grad, const Array& x, const Array& weight,
                                         const Window& window);

}  // namespace ref
