// Gated activations of expert models.
#include <span>

#include "operators/common.h"

namespace op {

OPZ_STATELESS_OPERATOR(
    aclnnClippedSwiglu, "aclnn_clipped_swiglu.h",
    "a * sigmoid(alpha * a) * (b + bias), with a at most limit and b within it. The axes from dim "
    "on form a row, of which a and b are the halves, or the even and odd elements. The rows after "
    "the sum of groupSizes give 0",
    (Input, x, kFloatTypes, Rank(1, kMaxRank)), (OptionalInput, groupSizes, kIndexTypes, Rank(1)),
    (Int, dim, Default("-1")), (Double, alpha, Default("1.702")), (Double, limit, Default("7.0")),
    (Double, bias, Default("1.0")), (Bool, interleaved, Default("True")), (Output, out)) {
  const int axis = AxisArgument(dim, x.rank());
  Require(x.length(axis) % 2 == 0, "x has shape ", x.shape(), ", whose length along dim ",
          dim.value, " is odd");
  Shape shape = x.shape();
  shape[axis] /= 2;
  const int64_t count = NumElements(Shape(std::span(shape).first(axis)));
  const int64_t half = NumElements(Shape(std::span(shape).subspan(axis)));
  const Tensor rows = Reshape(x, {count, 2 * half});
  const int64_t step = interleaved ? 2 : 1;
  const auto gate = [](const Expr& a, const Expr& b, const Param& slope, const Param& most,
                       const Param& shift) {
    const Expr opening = Min(a, most);
    return opening / (1 + Exp(-(opening * slope))) * (Min(-Min(-b, most), most) + shift);
  };
  Tensor result =
      Map("ClippedSwiglu", gate, Slice(rows, 1, 0, half, step),
          Slice(rows, 1, interleaved && half > 0 ? 1 : half, half, step), alpha, limit, bias);
  if (groupSizes != nullptr) {
    const Tensor used = Sum(Cast(groupSizes, DataType::kInt64), 0);
    result = Where(Iota(x, count, 0, 2) < used, result, 0);
  }
  Set(out, Reshape(result, shape));
}

}  // namespace op
