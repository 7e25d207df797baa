// The operators whose result is bool. An output of another dtype gets 0 or 1.
#include <limits>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/math.h"
#include "level0/reduce_extremes.h"
#include "operators/elementwise_rules.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using op::DataType;
using op::Expr;
using op::NamedTensor;
using op::Param;

struct Relation {
  const aclTensor* (*holds)(const aclTensor*, const aclTensor*, aclOpExecutor*);
  op::DataTypeSet dtypes;
};

const aclTensor* Greater(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  return l0op::Less(y, x, executor);
}

const aclTensor* GreaterEqual(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  return l0op::LessEqual(y, x, executor);
}

constexpr Relation kEq = {l0op::Equal, op::kAllTypes};
constexpr Relation kNe = {l0op::NotEqual, op::kAllTypes};
constexpr Relation kLt = {l0op::Less, op::kRealTypes};
constexpr Relation kLe = {l0op::LessEqual, op::kRealTypes};
constexpr Relation kGt = {Greater, op::kRealTypes};
constexpr Relation kGe = {GreaterEqual, op::kRealTypes};

const op::Elementwise kAnd("LogicalAnd", [](const Expr& x, const Expr& y) { return x & y; });
const op::Elementwise kOr("LogicalOr", [](const Expr& x, const Expr& y) { return x | y; });
const op::Elementwise kXor("LogicalXor", [](const Expr& x, const Expr& y) { return x ^ y; });
const op::Elementwise kNot("LogicalNot", [](const Expr& x) { return !x; });

Expr IsNan(const Expr& x) { return op::NotEqual(x, x); }

Expr IsClose(const Expr& x, const Expr& y, const Param& rtol, const Param& atol,
             const Param& equal_nan) {
  const Expr error = op::Abs(x.ToInexact() - y.ToInexact());
  const Expr finite = error < std::numeric_limits<double>::infinity();
  const Expr small = error <= atol + op::Abs(rtol * y.ToInexact());
  return (x == y) | (finite & small) | (IsNan(x) & IsNan(y) & equal_nan);
}

const op::Elementwise kIsClose("IsClose", IsClose, {op::kRealTypes});

// For a result of bool from two inputs, which must have one of `dtypes`.
void PredicateRule(NamedTensor out, NamedTensor x, NamedTensor y, op::DataTypeSet dtypes) {
  op::ExpectType(x, dtypes);
  op::ExpectType(y, dtypes);
  op::ExpectOutputHolds(out, op::BroadcastShape({x, y}), DataType::kBool);
}

void Compare(const Relation& relation, NamedTensor x, NamedTensor y, NamedTensor out,
             aclOpExecutor* executor) {
  PredicateRule(out, x, y, relation.dtypes);
  const DataType dtype = op::ResultType({x, y});
  const aclTensor* left = Cast(x, dtype, executor);
  Assign(relation.holds(left, Cast(y, dtype, executor), executor), out, executor);
}

// As in PyTorch the scalar takes the common dtype, so that a float16 0.1 equals 0.1.
void Compare(const Relation& relation, NamedTensor x, op::Named<const aclScalar*> y,
             NamedTensor out, aclOpExecutor* executor) {
  const DataType dtype = opzero::ResultTypeWithScalar(x, y, relation.dtypes);
  op::ExpectOutputHolds(out, x->shape(), DataType::kBool);
  const aclTensor* left = Cast(x, dtype, executor);
  Assign(relation.holds(left, executor->ConvertToTensor(*y, dtype), executor), out, executor);
}

void Connect(const op::Elementwise& connective, NamedTensor x, NamedTensor y, NamedTensor out,
             aclOpExecutor* executor) {
  PredicateRule(out, x, y, op::kAllTypes);
  Assign(connective(executor,
                    {Cast(x, DataType::kBool, executor), Cast(y, DataType::kBool, executor)}),
         out, executor);
}

void Negate(NamedTensor x, NamedTensor out, aclOpExecutor* executor) {
  op::ExpectType(x, op::kAllTypes);
  op::ExpectOutputHolds(out, x->shape(), DataType::kBool);
  Assign(kNot(executor, {x}), out, executor);
}

}  // namespace

// For Eq: aclnnEqTensor, aclnnEqScalar, aclnnInplaceEqTensor and aclnnInplaceEqScalar.
#define OPZ_COMPARISON(Name, name)                                                                \
  OPZ_STATELESS_OPERATOR(aclnn##Name##Tensor, "aclnn_" name "_tensor.h", "torch." name,           \
                         (Input, x), (Input, y), (Output, out)) {                                 \
    Compare(k##Name, x, y, out, executor);                                                        \
  }                                                                                               \
  OPZ_STATELESS_OPERATOR(aclnn##Name##Scalar, "aclnn_" name "_scalar.h",                          \
                         "torch." name ", for a scalar y", (Input, x), (Scalar, y),               \
                         (Output, out)) {                                                         \
    Compare(k##Name, x, y, out, executor);                                                        \
  }                                                                                               \
  OPZ_STATELESS_OPERATOR(aclnnInplace##Name##Tensor, "aclnn_" name "_tensor.h", "x." name "_(y)", \
                         (InOut, x), (Input, y)) {                                                \
    op::ExpectBroadcastsTo(y, x->shape());                                                        \
    Compare(k##Name, x, y, x, executor);                                                          \
  }                                                                                               \
  OPZ_STATELESS_OPERATOR(aclnnInplace##Name##Scalar, "aclnn_" name "_scalar.h",                   \
                         "x." name "_(y), for a scalar y", (InOut, x), (Scalar, y)) {             \
    Compare(k##Name, x, y, x, executor);                                                          \
  }

OPZ_COMPARISON(Eq, "eq")
OPZ_COMPARISON(Ne, "ne")
OPZ_COMPARISON(Lt, "lt")
OPZ_COMPARISON(Le, "le")
OPZ_COMPARISON(Gt, "gt")
OPZ_COMPARISON(Ge, "ge")

OPZ_STATELESS_OPERATOR(aclnnIsClose, "aclnn_isclose.h", "torch.isclose", (Input, x), (Input, y),
                       (Double, rtol), (Double, atol), (Bool, equalNan), (Output, out)) {
  PredicateRule(out, x, y, op::kRealTypes);
  for (const op::Named<double>& tolerance : {rtol, atol}) {
    op::Require(tolerance >= 0, tolerance.name, " is ", tolerance.value,
                ", but must be at least 0");
  }
  const DataType dtype = op::ResultType({x, y});
  // With no tolerance only equality counts, even for integers that round to the same float.
  const double absolute = rtol == 0 && atol == 0 ? -1 : atol.value;
  Assign(kIsClose(executor, {Cast(x, dtype, executor), Cast(y, dtype, executor)},
                  {rtol.value, absolute, equalNan.value}),
         out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnEqual, "aclnn_equal.h", "torch.equal; out holds one bool", (Input, x),
                       (Input, y), (Output, out)) {
  const DataType dtype = op::ResultType({x, y});
  op::ExpectOutputHolds(out, {}, DataType::kBool);
  if (const bool same_shape = x->shape() == y->shape(); !same_shape || x->num_elements() == 0) {
    Assign(executor->ConvertToTensor(same_shape, DataType::kBool), out, executor);
    return;
  }
  const aclTensor* left = Cast(x, dtype, executor);
  const aclTensor* each = l0op::Equal(left, Cast(y, dtype, executor), executor);
  Assign(l0op::ReduceMin(each, executor->AllocIntArray({}), false, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLogicalAnd, "aclnn_logical_and.h", "torch.logical_and", (Input, x),
                       (Input, y), (Output, out)) {
  Connect(kAnd, x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceLogicalAnd, "aclnn_logical_and.h", "x.logical_and_(y)",
                       (InOut, x), (Input, y)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Connect(kAnd, x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLogicalOr, "aclnn_logical_or.h", "torch.logical_or", (Input, x),
                       (Input, y), (Output, out)) {
  Connect(kOr, x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceLogicalOr, "aclnn_logical_or.h", "x.logical_or_(y)", (InOut, x),
                       (Input, y)) {
  op::ExpectBroadcastsTo(y, x->shape());
  Connect(kOr, x, y, x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLogicalXor, "aclnn_logical_xor.h", "torch.logical_xor", (Input, x),
                       (Input, y), (Output, out)) {
  Connect(kXor, x, y, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLogicalNot, "aclnn_logical_not.h", "torch.logical_not", (Input, x),
                       (Output, out)) {
  Negate(x, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceLogicalNot, "aclnn_logical_not.h", "x.logical_not_()",
                       (InOut, x)) {
  Negate(x, x, executor);
}
