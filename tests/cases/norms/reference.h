// Norms and triangular systems. Each result may be off by what its sums can lose, as for Sum, and a
// few epsilons of the compute type for the steps around them.
#pragma once

#include <cstdint>
#include <optional>

#include "tests/reference/array.h"

namespace ref {

// The statistics have rank 1 and the compute type.
struct Normalized {
  Array out;
  Array mean;
  Array rstd;
};

struct Normalization {
  int64_t row_length;  // Rows are consecutive in row-major order.
  bool centred;
  double eps;
  // Each broadcasts to x.
  std::optional<Array> weight;
  std::optional<Array> bias;
};

Normalized Normalize(const Array& x, const Normalization& how);

Array VectorNorm(const Array& x, double p, const Dims& dims, bool keep_dims);

struct CrossEntropy {
  Array loss;
  Array gradient;
};
CrossEntropy SoftmaxCrossEntropy(const Array& logits, const Array& labels);

// a x, or with `transpose` a's transpose times x, from one triangle of `a`. The batch axes are
// equal. It is exact for small whole numbers, and so is solving for x again.
Array TriangularProduct(const Array& a, const Array& x, bool upper, bool transpose,
                        bool unit_diagonal);

}  // namespace ref
