#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/view.h"
#include "level0/triangular_solve.h"

OPZ_STATELESS_OPERATOR(aclnnTriangularSolve, "aclnn_triangular_solve.h",
                       "torch.triangular_solve(b, a, upper, transpose, unitDiagonal)", (Input, b),
                       (Input, a), (Bool, upper), (Bool, transpose), (Bool, unitDiagonal),
                       (Output, solutionOut), (Output, aCopyOut)) {
  const op::Shape shape = l0op::SolutionShape(b, a);
  op::Shape square = shape;
  square.back() = a->shape().back();
  op::ExpectMovedTo(solutionOut, shape, b);
  op::ExpectMovedTo(aCopyOut, square, a);
  const aclTensor* coefficients = l0op::Snapshot(a, executor);
  l0op::Assign(l0op::TriangularSolve(b, a, upper, transpose, unitDiagonal, executor),
               l0op::View(solutionOut, shape, executor), executor);
  l0op::Assign(coefficients, l0op::View(aCopyOut, square, executor), executor);
}
