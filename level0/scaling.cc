// The ops that multiply by a scalar, which keeps its precision.
#include "aclnn_kernels/lowering.h"
#include "level0/axpy.h"
#include "level0/muls.h"

namespace l0op {
namespace {

const op::Op kAxpy("Axpy", op::kAllTypes);
const op::Op kSubScaled("SubScaled", op::kAllTypes);
const op::Op kMuls("Muls", op::kAllTypes);

// alpha in the type that a result of `dtype` is computed in.
op::Scalar Factor(const op::Scalar& alpha, DataType dtype) {
  const bool fits = dtype == DataType::kBool ? !op::kInexactTypes.Contains(alpha.dtype())
                                             : op::kComplexTypes.Contains(dtype) ||
                                                   !op::kComplexTypes.Contains(alpha.dtype());
  if (!fits) {
    op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "self gives a result of dtype ", dtype,
                 ", which cannot be scaled by alpha ", alpha, " of dtype ", alpha.dtype());
  }
  if (!op::kIntegerTypes.Contains(dtype)) return alpha.To(op::ComputeType(dtype));
  if (!alpha.IsWhole()) return alpha.To(DataType::kFloat64);
  // Through int64, so that a whole float wraps as an integer does.
  return alpha.To(DataType::kInt64).To(dtype);
}

const aclTensor* Combine(const op::Op& op, Primitive combine, const aclTensor* self,
                         const aclTensor* other, const op::Scalar& alpha, aclOpExecutor* executor) {
  return Record(op, executor, {{"self", self}, {"other", other}, {"alpha", alpha}},
                [&](Recorder& recorder, Graph& graph) {
                  const op::Shape shape = op::BroadcastShape({{self, "self"}, {other, "other"}});
                  const DataType dtype = op::PromoteTypes(self->dtype(), other->dtype());
                  const op::Scalar factor = Factor(alpha, dtype);
                  const auto read = [&](const aclTensor* tensor) {
                    const Value value = recorder.ReadOperand(tensor, shape);
                    return graph.Cast(graph.Cast(value, dtype), factor.dtype());
                  };
                  const Value first = read(self);
                  const Value second = read(other);
                  const Value scaled = graph.Apply(Primitive::kMul, graph.Scalar(factor), second);
                  return recorder.Result(graph.Cast(graph.Apply(combine, first, scaled), dtype),
                                         self);
                });
}

}  // namespace

const aclTensor* Axpy(const aclTensor* self, const aclTensor* other, float alpha,
                      aclOpExecutor* executor) {
  return AddScaled(self, other, alpha, executor);
}

const aclTensor* AddScaled(const aclTensor* self, const aclTensor* other, const op::Scalar& alpha,
                           aclOpExecutor* executor) {
  return Combine(kAxpy, Primitive::kAdd, self, other, alpha, executor);
}

const aclTensor* SubScaled(const aclTensor* self, const aclTensor* other, const op::Scalar& alpha,
                           aclOpExecutor* executor) {
  return Combine(kSubScaled, Primitive::kSub, self, other, alpha, executor);
}

const aclTensor* Muls(const aclTensor* self, float alpha, aclOpExecutor* executor) {
  return Scale(self, alpha, executor);
}

const aclTensor* Scale(const aclTensor* self, const op::Scalar& alpha, aclOpExecutor* executor) {
  return Record(kMuls, executor, {{"self", self}, {"alpha", alpha}},
                [&](Recorder& recorder, Graph& graph) {
                  const op::Scalar factor = Factor(alpha, self->dtype());
                  const Value value = graph.Cast(recorder.Read(self), factor.dtype());
                  const Value scaled = graph.Apply(Primitive::kMul, value, graph.Scalar(factor));
                  return recorder.Result(graph.Cast(scaled, self->dtype()), self);
                });
}

}  // namespace l0op
