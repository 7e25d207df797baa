// The ops that are one expression.
#include "level0/math.h"

#include "aclnn_kernels/lowering.h"
#include "level0/add.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "level0/mul.h"
#include "level0/relu.h"

// Defines l0op::name(x) or l0op::name(self, other) as `formula`.
#define OPZ_UNARY(name, dtypes, formula)                                             \
  static const op::Elementwise k##name(#name, [](const Expr& x) { return formula; }, \
                                       {dtypes, {"x"}});                             \
  const aclTensor* name(const aclTensor* x, aclOpExecutor* executor) {               \
    return k##name(executor, {x});                                                   \
  }
#define OPZ_BINARY(name, dtypes, formula)                                                         \
  static const op::Elementwise k##name(                                                           \
      #name, [](const Expr& a, const Expr& b) { return formula; }, {dtypes, {"self", "other"}});  \
  const aclTensor* name(const aclTensor* self, const aclTensor* other, aclOpExecutor* executor) { \
    return k##name(executor, {self, other});                                                      \
  }

namespace l0op {

using op::Expr;
using op::kAllTypes;
using op::kNumberTypes;
using op::kRealTypes;

OPZ_UNARY(Exp, kRealTypes, op::Exp(x))
OPZ_UNARY(Log, kRealTypes, op::Log(x))
OPZ_UNARY(Sqrt, kRealTypes, op::Sqrt(x))
OPZ_UNARY(Sin, kRealTypes, op::Sin(x))
OPZ_UNARY(Cos, kRealTypes, op::Cos(x))
OPZ_UNARY(Tanh, kRealTypes, op::Tanh(x))
OPZ_UNARY(Erf, kRealTypes, op::Erf(x))
OPZ_UNARY(Neg, kNumberTypes, -x)
OPZ_UNARY(Abs, op::kIntegerTypes | op::kFloatTypes, op::Abs(x))

OPZ_BINARY(Add, kAllTypes, a + b)
OPZ_BINARY(Sub, kAllTypes, a - b)
OPZ_BINARY(Mul, kAllTypes, (a * b))
OPZ_BINARY(Div, kAllTypes, a.ToInexact() / b.ToInexact())
OPZ_BINARY(Pow, kRealTypes, op::Pow(a, b))
OPZ_BINARY(Maximum, kRealTypes, op::Max(a, b))
OPZ_BINARY(Minimum, kRealTypes, op::Min(a, b))
OPZ_BINARY(Equal, kAllTypes, a == b)
OPZ_BINARY(NotEqual, kAllTypes, a != b)
OPZ_BINARY(Less, kRealTypes, a < b)
OPZ_BINARY(LessEqual, kRealTypes, a <= b)

// Not an expression, whose 0 a CUDA library's epilogue could not tell from any other scalar.
static const op::Op kRelu("Relu", op::kIntegerTypes | op::kFloatTypes);

const aclTensor* Relu(const aclTensor* x, aclOpExecutor* executor) {
  return Record(kRelu, executor, {{"x", x}}, [&](Recorder& recorder, Graph& graph) {
    return recorder.Result(graph.Relu(recorder.Read(x)), x);
  });
}

// Not an expression, where the condition would take part in promotion.
static const op::Op kSelect("Select", kAllTypes);

const aclTensor* Select(const aclTensor* condition, const aclTensor* self, const aclTensor* other,
                        aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    op::ExpectType({condition, "condition"}, op::kBoolType);
    const op::Shape shape =
        op::BroadcastShape({{condition, "condition"}, {self, "self"}, {other, "other"}});
    const DataType dtype = op::PromoteTypes(self->dtype(), other->dtype());
    const Value mask = recorder.ReadOperand(condition, shape);
    const Value chosen = graph.Cast(recorder.ReadOperand(self, shape), dtype);
    const Value otherwise = graph.Cast(recorder.ReadOperand(other, shape), dtype);
    return recorder.Result(graph.Apply(Primitive::kSelect, mask, chosen, otherwise), self);
  };
  return Record(kSelect, executor, {{"condition", condition}, {"self", self}, {"other", other}},
                lower);
}

}  // namespace l0op
