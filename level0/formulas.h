// Computing with op::Tensor, in an operator's body. Each function is PyTorch's of that name, and
// records level-0 ops. It gives its true shape and dtype on every flavor, and fails with op::Error.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>

#include "opdev/op_executor.h"  // IWYU pragma: export

namespace op {

// A tensor, or a number, which promotes as a Python number does. It lasts for one call.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor), name_(tensor.name) {
    if (tensor.number() != nullptr) number_ = *tensor.number();
  }
  Operand(const Scalar& number, const char* name = "a number") : number_(number), name_(name) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : Operand(Scalar(number)) {}
  template <typename T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, const aclScalar*>
  Operand(const Named<T>& number) : Operand(Scalar(number), number.name) {}

  const Tensor* tensor() const { return tensor_; }
  const std::optional<Scalar>& number() const { return number_; }
  Tensor As(DataType dtype, aclOpExecutor* executor) const;

 private:
  const Tensor* tensor_ = nullptr;
  std::optional<Scalar> number_;
  const char* name_;
};

// One axis or several, negative from the end. An empty list is every axis.
class Axes {
 public:
  Axes(int64_t axis, const char* name = "axis") : one_(axis), name_(name) {}
  Axes(const Named<int64_t>& axis) : Axes(axis.value, axis.name) {}
  Axes(std::span<const int64_t> axes, const char* name = "axes") : several_(axes), name_(name) {}
  Axes(const Dims& axes) : Axes(std::span<const int64_t>(axes)) {}
  Axes(const Named<const aclIntArray*>& axes) : Axes(axes->values, axes.name) {}

  std::span<const int64_t> values() const { return one_ ? std::span(&*one_, 1) : several_; }
  AxisSet Of(const Tensor& x) const { return ReducedAxes(values(), x.rank(), name_); }

 private:
  std::optional<int64_t> one_;
  std::span<const int64_t> several_;
  const char* name_;
};

namespace detail {

class FormulaScope {
 public:
  explicit FormulaScope(aclOpExecutor* executor) : executor_(executor) {
    ++executor->formula_depth;
  }
  FormulaScope(const FormulaScope&) = delete;
  FormulaScope& operator=(const FormulaScope&) = delete;
  ~FormulaScope() { --executor_->formula_depth; }

 private:
  aclOpExecutor* executor_;
};

template <typename First, typename... Rest>
aclOpExecutor* ExecutorOf(const First& first, const Rest&... rest) {
  if constexpr (std::derived_from<First, Tensor>) {
    return first.executor();
  } else {
    return ExecutorOf(rest...);
  }
}

// Fails with the error of the level-0 call that returned null.
Tensor HandleOf(const aclTensor* result, aclOpExecutor* executor);

template <typename... Results>
auto HandleOf(const std::tuple<Results...>& results, aclOpExecutor* executor) {
  HandleOf(std::get<0>(results), executor);
  return std::apply([&](auto... each) { return std::array{Tensor(each, executor)...}; }, results);
}

Tensor Map(const Elementwise& formula, std::initializer_list<Operand> arguments);
Output NewInferred(aclOpExecutor* executor);

template <typename T>
concept IsTensor = std::derived_from<T, Tensor>;
// Not bool, which is what `==` gives for two handles.
template <typename T>
concept IsOperand = std::is_convertible_v<const T&, Operand> && !std::is_same_v<T, bool>;
template <typename A, typename B>
concept AreOperands = (IsTensor<A> && IsOperand<B>) || (IsOperand<A> && IsTensor<B>);

}  // namespace detail

// Results. An optional output that is null is left alone. What is read afterwards sees the write.

// Checks that `out` can take `value`, and writes it. `dtype` is the one that the result counts as
// having, where `value` is kept more precise.
void Set(const Output& out, const Tensor& value, std::optional<DataType> dtype = std::nullopt);
// The same check, for a result that is written in parts. Returns `out` in exactly this shape.
Tensor Shaped(const Output& out, const Shape& shape, DataType dtype);
// destination.copy_(value), into a view or an argument that is updated.
void Write(const Tensor& destination, const Operand& value);

// Going beneath the handle.

// Calls an l0op:: function, with the executor after these arguments. A tuple gives an array.
template <typename Function, typename... Arguments>
auto Lower(const Function& function, const Arguments&... arguments) {
  aclOpExecutor* executor = detail::ExecutorOf(arguments...);
  const detail::FormulaScope scope(executor);
  return detail::HandleOf(function(arguments..., executor), executor);
}

// The result of another operator, given by its phase-1 function, whose last parameter is its one
// output. It fuses like anything else.
template <typename Phase1, typename... Arguments>
Tensor ResultOf(Phase1* phase1, const Arguments&... arguments) {
  aclOpExecutor* executor = detail::ExecutorOf(arguments...);
  const detail::FormulaScope scope(executor);
  const Output result = detail::NewInferred(executor);
  CallOperator(executor, phase1, arguments..., result);
  return detail::HandleOf(result.dtype() == DataType::kUndefined ? nullptr : result.value,
                          executor);
}

// An elementwise op of this name, which rounds once. `formula` takes an Expr for each tensor and
// then a Param for each number, as for op::Elementwise, and captures nothing.
template <typename Formula, typename... Arguments>
Tensor Map(const char* name, const Formula& formula, const Arguments&... arguments) {
  static_assert(std::is_empty_v<Formula>, "a formula is a lambda that captures nothing");
  static const Elementwise& elementwise = *new Elementwise(name, formula);
  return detail::Map(elementwise, {arguments...});
}

// Dtypes.

Tensor Cast(const Tensor& x, DataType dtype);
// torch.result_type.
DataType ResultType(const Operand& a, const Operand& b);
// float32 for integers and bool.
DataType Inexact(DataType dtype);
// `x` in the dtype in which to compute for `out`, so that the result is rounded only there.
Tensor Widened(const Tensor& x, const Output& out);

// The inputs as they are, unless their dtypes differ and that of `out` is a wider float.
template <typename... Inputs>
std::array<Tensor, sizeof...(Inputs)> PromotedTo(const Output& out, const Inputs&... inputs) {
  if (((inputs.number() != nullptr) || ...)) return {inputs...};
  const DataType dtype = PromotedFor(out, {inputs...});
  if (dtype == ResultType({inputs...})) return {inputs...};
  const bool has_ranked = ((inputs.rank() > 0) || ...);
  return {(has_ranked && inputs.rank() == 0 ? inputs : Cast(inputs, dtype))...};
}

// Arithmetic. Operands broadcast and promote, and at least one is a tensor.

Tensor Add(const Operand& a, const Operand& b, const Scalar& alpha);
Tensor Sub(const Operand& a, const Operand& b, const Scalar& alpha);
Tensor Multiply(const Operand& a, const Operand& b);
Tensor Divide(const Operand& a, const Operand& b);
Tensor Power(const Operand& base, const Operand& exponent);
Tensor Maximum(const Operand& a, const Operand& b);
Tensor Minimum(const Operand& a, const Operand& b);
Tensor Eq(const Operand& a, const Operand& b);
Tensor Ne(const Operand& a, const Operand& b);
Tensor Lt(const Operand& a, const Operand& b);
Tensor Le(const Operand& a, const Operand& b);
Tensor Where(const Tensor& condition, const Operand& a, const Operand& b);

// Templates, since a pointer's own arithmetic would otherwise match as well.
#define OPZ_INFIX(symbol, result)                  \
  template <typename A, typename B>                \
    requires detail::AreOperands<A, B>             \
  Tensor operator symbol(const A& a, const B& b) { \
    return result;                                 \
  }
OPZ_INFIX(+, Add(a, b, 1))
OPZ_INFIX(-, Sub(a, b, 1))
OPZ_INFIX(*, Multiply(a, b))
OPZ_INFIX(/, Divide(a, b))
OPZ_INFIX(<, Lt(a, b))
OPZ_INFIX(<=, Le(a, b))
OPZ_INFIX(>, Lt(b, a))
OPZ_INFIX(>=, Le(b, a))
#undef OPZ_INFIX

Tensor operator-(const Tensor& x);
Tensor Abs(const Tensor& x);
Tensor Relu(const Tensor& x);
Tensor Exp(const Tensor& x);
Tensor Log(const Tensor& x);
Tensor Sqrt(const Tensor& x);
Tensor Sin(const Tensor& x);
Tensor Cos(const Tensor& x);
Tensor Tanh(const Tensor& x);
Tensor Erf(const Tensor& x);

// Reductions, in the dtype of `x`. The axes stay, with length 1, unless `keep` is false.

Tensor Sum(const Tensor& x, const Axes& axes, bool keep = true);
Tensor Mean(const Tensor& x, const Axes& axes, bool keep = true);
// Of no elements, these give the lowest and the highest value of the dtype.
Tensor Amax(const Tensor& x, const Axes& axes, bool keep = true);
Tensor Amin(const Tensor& x, const Axes& axes, bool keep = true);
// The mean, the biased variance, and x less its mean: see l0op::Moments.
std::array<Tensor, 3> Moments(const Tensor& x, const Axes& axes);

// Shapes. None of these costs a copy unless it must.

// These two share memory with `x`, so they can be written.
Tensor View(const Tensor& x, const Shape& shape);
Tensor Narrow(const Tensor& x, int64_t axis, int64_t start, int64_t length);

Tensor Reshape(const Tensor& x, const Shape& shape);
Tensor Unsqueeze(const Tensor& x, int64_t axis);
Tensor Permute(const Tensor& x, const Dims& order);
Tensor Expand(const Tensor& x, const Shape& shape);
// What `x` holds now, whatever is written to it later.
Tensor Clone(const Tensor& x);
// torch.full, in the call that `beside` belongs to.
Tensor Full(const Tensor& beside, const Shape& shape, const Scalar& value, DataType dtype);

// Indexing. A tensor of rank 0 counts as having shape [1]. An index out of range gives zero, and
// fails the next synchronisation.

// Along `axis`, the `length` elements at start, start + step and so on.
Tensor Slice(const Tensor& x, int64_t axis, int64_t start, int64_t length, int64_t step = 1);
// np.take. With `wraps`, a negative index counts from the end.
Tensor Take(const Tensor& x, int axis, const Tensor& index, bool wraps = true);
Tensor Gather(const Tensor& x, int axis, const Tensor& index);
Tensor AtLeast1d(const Tensor& x);

}  // namespace op
