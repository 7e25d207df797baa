#include "tests/cases/elementwise/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/reference/reference.h"

namespace ref {
namespace {

Real UnitInLastPlace(Real x, aclDataType dtype) {
  const int lowest = PartType(dtype) == ACL_DOUBLE ? -1022 : -126;
  return std::ldexp(Real{Epsilon(ComputeType(dtype))}, std::max(std::ilogb(x), lowest));
}

Array Negated(const Array& x) { return Muls(x, -1); }

// The last axis in `count` equal parts.
std::vector<Array> Chunks(const Array& x, int64_t count) {
  const int64_t length = x.shape().back() / count;
  std::vector<Array> chunks;
  chunks.reserve(count);
  for (int64_t i = 0; i < count; ++i) chunks.push_back(Slice(x, -1, i * length, (i + 1) * length));
  return chunks;
}

}  // namespace

Array Map(Formula formula, const std::vector<Array>& inputs, aclDataType dtype,
          Tolerance tolerance) {
  Dims shape;
  for (const Array& input : inputs) shape = BroadcastShapes(shape, input.shape());
  std::vector<Array> full;
  full.reserve(inputs.size());
  for (const Array& input : inputs) full.push_back(Expand(input, shape));
  Array result(dtype, shape);
  for (int64_t i = 0; i < result.size(); ++i) {
    const auto at = [&](size_t n) { return n < full.size() ? full[n].Get(i).real : 0; };
    const Real exact = formula({at(0), at(1), at(2)});
    const bool ordinary = std::isfinite(exact) && exact != 0 && tolerance.ulps > 0;
    if (KindOf(dtype) < Kind::kFloat) {
      result.Set(i, {ACL_INT64, std::isfinite(exact) ? std::trunc(exact) : 0});
    } else if (ordinary || KindOf(dtype) == Kind::kComplex) {
      const Real scale = std::max(std::abs(exact), tolerance.of_x ? std::abs(at(0)) : 0);
      result.SetApproximately(i, exact, 0, tolerance.ulps * UnitInLastPlace(scale, dtype));
    } else {
      result.Set(i, {dtype, exact});
    }
  }
  return result;
}

Real Silu(Real x) { return x / (1 + std::exp(-x)); }

Real Gelu(Real x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<Real>); }

Real TanhGelu(Real x) {
  const Real slope = std::sqrt(2 / std::numbers::pi_v<Real>);
  // (1 + tanh(u)) / 2, in a form that does not cancel.
  return x / (1 + std::exp(-2 * slope * (x + 0.044715L * x * x * x)));
}

Array Band(const Array& x, int64_t first, int64_t last) {
  return Rearrange(x, x.shape(), [&](const Dims& index) {
    const int64_t diagonal = index.back() - index[index.size() - 2];
    return diagonal >= first && diagonal <= last;
  });
}

Array Rotary(const Array& x, const Array& cos, const Array& sin, int mode, aclDataType dtype) {
  const aclDataType wide = ComputeType(dtype);
  Array plain = Cast(x, wide);
  const Array even = Slice(plain, -1, 0, x.shape().back(), 2);
  const Array odd = Slice(plain, -1, 1, x.shape().back(), 2);
  if (mode == 3) plain = Cat({even, odd}, -1);
  const std::vector<Array> parts = Chunks(plain, mode == 2 ? 4 : 2);
  const Array turned = mode == 1 ? Stack({Negated(odd), even}, -1).Reshaped(x.shape())
                       : mode == 2
                           ? Cat({Negated(parts[1]), parts[0], Negated(parts[3]), parts[2]}, -1)
                           : Cat({Negated(parts[1]), parts[0]}, -1);
  return Cast(Add(Mul(plain, Cast(cos, wide)), Mul(turned, Cast(sin, wide))), dtype);
}

}  // namespace ref
