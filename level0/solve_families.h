// The kernel family that solves linear systems, described as those of families.h are.
#pragma once

#include <cstdint>

#include "level0/family_arguments.h"

namespace opzero {

// Inputs: a [..., n, n] and b [..., n, k], with the same batch axes and both float32 or float64.
// Output: x, shaped like b, with a x = b. Only one triangle of a is read.
struct SolveCall {
  static constexpr const char* kName = "triangular_solve";

  bool upper;
  bool transpose;
  bool unit_diagonal;  // The diagonal is not read.
};

// A call with its unknowns numbered so that a is lower triangular.
struct LowerSystem {
  // Where the elements of one matrix lie, counted from its address.
  struct Matrix {
    int64_t offset;
    int64_t row_step;
    int64_t column_step;
  };

  static LowerSystem Of(const op::KernelCall& call) {
    const auto arguments = ArgumentsOf<SolveCall>(call);
    const bool transpose = arguments.transpose;
    const bool reverses = arguments.upper != transpose;
    const op::Shape& shape = call.outputs[0].shape;
    const int rows = shape.size() - 2;
    const int columns = rows + 1;
    const int64_t origin = reverses ? shape[rows] - 1 : 0;
    const int64_t sign = reverses ? -1 : 1;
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
            arguments.unit_diagonal};
  }

  Matrix a, b, x;
  int64_t n;
  int64_t k;
  bool unit_diagonal;
};

}  // namespace opzero
