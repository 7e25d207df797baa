// The kernel family that solves linear systems, described as those of families.h are.
#pragma once

#include <cstdint>

#include "opdev/kernel.h"

namespace opzero {

// Inputs: a [..., n, n] and b [..., n, k], with the same batch axes and both float32 or float64.
// Output: x, shaped like b, with a x = b. Only one triangle of a is read.
struct SolveCall {
  static constexpr const char* kName = "triangular_solve";

  // Where the elements of one matrix lie, counted from its address.
  struct Matrix {
    int64_t offset;
    int64_t row_step;
    int64_t column_step;
  };

  // Numbers the unknowns so that a is lower triangular.
  static SolveCall Of(const op::KernelCall& call) {
    const bool upper = call.attributes[0] != 0;
    const bool transpose = call.attributes[1] != 0;
    const op::Shape& shape = call.outputs[0].shape;
    const int rows = shape.size() - 2;
    const int columns = rows + 1;
    const int64_t origin = upper != transpose ? shape[rows] - 1 : 0;
    const int64_t sign = upper != transpose ? -1 : 1;
    const auto of = [&](const op::Strides& strides) {
      return Matrix{origin * strides[rows], sign * strides[rows], strides[columns]};
    };
    const op::Strides& a = call.inputs[0].strides;
    return {{origin * (a[rows] + a[columns]), sign * a[transpose ? columns : rows],
             sign * a[transpose ? rows : columns]},
            of(call.inputs[1].strides),
            of(call.outputs[0].strides),
            shape[rows],
            shape[columns],
            call.attributes[2] != 0};
  }

  Matrix a, b, x;
  int64_t n;
  int64_t k;
  bool unit_diagonal;  // The diagonal is not read.
};

}  // namespace opzero
