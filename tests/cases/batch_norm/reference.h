// Batch normalisation in plain loops. Each result accepts the rounding of x's compute type.
#pragma once

#include "tests/reference/reference.h"

namespace ref {

// Each has shape [C].
struct BatchNormParameters {
  Array weight;
  Array bias;
  Array running_mean;
  Array running_var;
  double momentum = 0.1;
  double eps = 1e-5;
};

struct BatchNormResults {
  Array out;
  Array mean;
  Array inv_std;
  Array running_mean;
  Array running_var;
};

BatchNormResults BatchNorm(const Array& x, const BatchNormParameters& parameters, bool training);

struct BatchNormGradients {
  Array x;
  Array weight;
  Array bias;
};

BatchNormGradients BatchNormBackward(const Array& grad, const Array& x, const Array& weight,
                                     const Array& mean, const Array& inv_std, bool training);

}  // namespace ref
