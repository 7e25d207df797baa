#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// The rule of TriangularSolve, for operators to apply. Returns the result's shape.
op::Shape SolutionShape(op::NamedTensor b, op::NamedTensor a);

// The first result of torch.triangular_solve, for float32 or float64. The batch axes broadcast.
const aclTensor* TriangularSolve(const aclTensor* b, const aclTensor* a, bool upper, bool transpose,
                                 bool unitDiagonal, aclOpExecutor* executor);

}  // namespace l0op
