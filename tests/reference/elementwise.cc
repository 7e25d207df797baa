#include "tests/reference/elementwise.h"

#include "tests/reference/movement.h"

namespace ref {
namespace {

// Takes and returns values of the compute type.
using Formula = std::function<Value(const Value& x, const Value& y)>;

aclDataType WorkingType(const Array& x, const Array& y, aclDataType out) {
  const aclDataType result = ResultType(x, y);
  const bool widens = out != ACL_DT_UNDEFINED && x.dtype() != y.dtype() &&
                      KindOf(out) == Kind::kFloat && SizeOf(out) > SizeOf(result);
  return widens ? out : result;
}

Array Binary(const Array& x, const Array& y, aclDataType out, const Formula& formula) {
  const aclDataType dtype = WorkingType(x, y, out);
  const Dims shape = BroadcastShapes(x.shape(), y.shape());
  const Array a = Expand(Cast(Cast(x, dtype), ComputeType(dtype)), shape);
  const Array b = Expand(Cast(Cast(y, dtype), ComputeType(dtype)), shape);
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) result.Set(i, formula(a.Get(i), b.Get(i)));
  return out == ACL_DT_UNDEFINED ? result : Cast(result, out);
}

Array WithScalar(const Array& x, const Value& y, const Formula& formula) {
  Array result = Cast(x, ResultType(x, y));
  const aclDataType compute = ComputeType(result.dtype());
  for (int64_t i = 0; i < result.size(); ++i) {
    result.Set(i, formula(Convert(result.Get(i), compute), Convert(y, compute)));
  }
  return result;
}

Value Scaled(const Value& y, const Value& alpha) { return Times(Convert(alpha, y.dtype), y); }

Formula AddFormula(const Value& alpha) {
  return [alpha](const Value& x, const Value& y) { return Plus(x, Scaled(y, alpha)); };
}

}  // namespace

Array Cast(const Array& x, aclDataType dtype) {
  if (x.dtype() == dtype) return x;
  Array result(dtype, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) result.Set(i, x.Get(i));
  return result;
}

aclDataType ResultType(const Array& x, const Array& y) {
  if ((x.rank() == 0) == (y.rank() == 0)) return PromoteTypes(x.dtype(), y.dtype());
  return y.rank() == 0 ? PromoteWithWeak(x.dtype(), y.dtype())
                       : PromoteWithWeak(y.dtype(), x.dtype());
}

aclDataType ResultType(const Array& x, const Value& scalar) {
  // A Python number has a kind but no width, and stands for that kind's default dtype.
  constexpr std::array kDefaults = {ACL_BOOL, ACL_INT64, ACL_FLOAT, ACL_COMPLEX64};
  return PromoteWithWeak(x.dtype(), kDefaults[static_cast<size_t>(KindOf(scalar.dtype))]);
}

Array Add(const Array& x, const Array& y, const Value& alpha, aclDataType out) {
  return Binary(x, y, out, AddFormula(alpha));
}

Array Sub(const Array& x, const Array& y, const Value& alpha, aclDataType out) {
  return Binary(x, y, out,
                [&](const Value& a, const Value& b) { return Minus(a, Scaled(b, alpha)); });
}

Array Mul(const Array& x, const Array& y, aclDataType out) {
  const aclDataType dtype = WorkingType(x, y, out);
  if (y.rank() != 0 || ComputeType(dtype) == dtype) return Binary(x, y, out, Times);
  // A factor of rank 0 goes straight to the compute type, like a scalar.
  const Array product = Muls(Cast(x, dtype), Cast(y, ComputeType(dtype)).Get(0));
  return out == ACL_DT_UNDEFINED ? product : Cast(product, out);
}

Array Maximum(const Array& x, const Array& y, aclDataType out) { return Binary(x, y, out, Larger); }

Array Minimum(const Array& x, const Array& y, aclDataType out) {
  return Binary(x, y, out, Smaller);
}

Array Adds(const Array& x, const Value& y, const Value& alpha) {
  return WithScalar(x, y, AddFormula(alpha));
}

Array Muls(const Array& x, const Value& y) { return WithScalar(x, y, Times); }

Array Where(const Array& condition, const Array& x, const Array& y) {
  const aclDataType dtype = ResultType(x, y);
  const Dims shape = BroadcastShapes(condition.shape(), BroadcastShapes(x.shape(), y.shape()));
  const Array selected = Expand(condition, shape);
  const Array chosen = Expand(Cast(x, dtype), shape);
  Array result = Expand(Cast(y, dtype), shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    if (selected.GetInteger(i) != 0) result.Copy(i, chosen, i);
  }
  return result;
}

Array MaskedFill(const Array& x, const Array& mask, const Value& value) {
  return Where(mask, Array(x.dtype(), {}, {value}), x);
}

}  // namespace ref
