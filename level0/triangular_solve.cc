#include "level0/triangular_solve.h"

#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/solve_families.h"

namespace l0op {
namespace {

constexpr op::DataTypeSet kSolvedTypes = {DataType::kFloat32, DataType::kFloat64};

const op::Op kTriangularSolve("TriangularSolve", kSolvedTypes);
const FamilyOp<opzero::SolveCall> kSolveFamily(kSolvedTypes);

}  // namespace

op::Shape SolutionShape(op::NamedTensor b, op::NamedTensor a) {
  op::ExpectType(b, kSolvedTypes);
  op::ExpectType(a, {b->dtype()});
  op::ExpectRank(b, 2, op::kMaxRank);
  op::ExpectRank(a, 2, op::kMaxRank);
  const int64_t n = a->shape().back();
  Require(a->shape()[a->rank() - 2] == n, a.name, " has shape ", a->shape(),
          ", but must be square");
  op::Shape like_b = a->shape();
  like_b.back() = b->shape().back();
  op::Shape shape;
  Require(b->shape()[b->rank() - 2] == n && op::BroadcastShapes(b->shape(), like_b, shape), b.name,
          " has shape ", b->shape(), ", which does not go with ", a.name, " of shape ", a->shape());
  op::NumElements(shape);
  return shape;
}

const aclTensor* TriangularSolve(const aclTensor* b, const aclTensor* a, bool upper, bool transpose,
                                 bool unitDiagonal, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph&) {
    const op::Shape shape = SolutionShape({b, "b"}, {a, "a"});
    op::Shape square = shape;
    square.back() = a->shape().back();
    const aclTensor* each_a = recorder.Result(recorder.ReadOperand(a, square));
    const aclTensor* each_b = recorder.Result(recorder.ReadOperand(b, shape));
    return kSolveFamily.Record(
        executor, {{"a", each_a}, {"b", each_b}},
        {.upper = upper, .transpose = transpose, .unit_diagonal = unitDiagonal},
        [&] { return executor->AllocTensor(shape, b->dtype()); });
  };
  return Record(kTriangularSolve, executor,
                {{"b", b},
                 {"a", a},
                 {"upper", upper},
                 {"transpose", transpose},
                 {"unitDiagonal", unitDiagonal}},
                lower);
}

}  // namespace l0op
