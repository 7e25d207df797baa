// The operators that read no tensor.
#include <algorithm>
#include <cmath>
#include <limits>

#include "aclnn_kernels/assign.h"
#include "level0/broadcast_to.h"
#include "operators/elementwise_rules.h"

namespace {

using op::DataType;
using op::Require;
using op::Scalar;

// Holds the difference of any two 64-bit integers.
__extension__ using Wide = __int128;

const op::Elementwise kArange("Arange", [](const op::Expr& start, const op::Param& step) {
  return start + op::Expr::Index(0) * step;
});

Wide Widened(const Scalar& integer) {
  return integer.dtype() == DataType::kUInt64 ? Wide{integer.bits().words[0]} : integer.ToInt64();
}

struct Range {
  bool AllAre(op::DataTypeSet dtypes) const {
    return dtypes.Contains(start.dtype()) && dtypes.Contains(end.dtype()) &&
           dtypes.Contains(step.dtype());
  }
  bool is_integral() const { return AllAre(op::kBoolType | op::kIntegerTypes); }

  // Negative if the steps never get from start to end.
  Wide Length() const {
    const double span = end.ToDouble() - start.ToDouble();
    if (step.ToDouble() == 0 || !std::isfinite(span) || std::isnan(step.ToDouble())) return -1;
    if (is_integral()) {
      const int sign = Widened(step) < 0 ? -1 : 1;
      const Wide distance = sign * (Widened(end) - Widened(start));
      const Wide stride = sign * Widened(step);
      return distance < 0 ? -1 : (distance + stride - 1) / stride;
    }
    // A caller that has only float32 sizes the output with it: 100 steps of 0.01 from 0 to 1.
    const double steps = AllAre({DataType::kFloat32})
                             ? static_cast<float>(span) / static_cast<float>(step.ToDouble())
                             : span / step.ToDouble();
    return steps < 0 ? -1 : static_cast<Wide>(std::min(std::ceil(steps), 0x1p64));
  }

  Scalar start;
  Scalar end;
  Scalar step;
};

void Fill(op::NamedTensor x, op::Named<const aclScalar*> value, aclOpExecutor* executor) {
  opzero::UnaryRule(x, x, op::kAllTypes);
  l0op::Assign(executor->ConvertToTensor(op::ElementArgument(value, x->dtype()), x->dtype()), x,
               executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnInplaceFillScalar, "aclnn_fill_scalar.h", "x.fill_(value)", (InOut, x),
                       (Scalar, value)) {
  Fill(x, value, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceZero, "aclnn_zero.h", "x.zero_()", (InOut, x)) {
  Fill(x, {executor->AllocScalar(0), "value"}, executor);
}

OPZ_STATELESS_OPERATOR(aclnnArange, "aclnn_arange.h", "torch.arange", (Scalar, start),
                       (Scalar, end), (Scalar, step), (Output, out)) {
  using opzero::ScalarArgument;
  const Range range = {ScalarArgument(start), ScalarArgument(end), ScalarArgument(step)};
  const Wide length = range.Length();
  Require(length >= 0 && length <= std::numeric_limits<int64_t>::max(), "step is ", *step,
          ", which does not lead from start ", *start, " to end ", *end, " in under 2^63 steps");
  const op::Shape shape = {static_cast<int64_t>(length)};
  op::ExpectOutput(out, shape, range.is_integral() ? DataType::kInt64 : DataType::kFloat32,
                   opzero::kRealNumberTypes);
  const bool whole = op::kIntegerTypes.Contains(out->dtype());
  Require(!whole || (start->IsWhole() && step->IsWhole()), "out has dtype ", out->dtype(),
          ", which cannot hold a range from start ", *start, " by step ", *step);
  const DataType dtype = whole ? DataType::kInt64 : DataType::kFloat64;
  const aclTensor* starts = l0op::BroadcastTo(executor->ConvertToTensor(*start, dtype),
                                              executor->AllocIntArray(shape), executor);
  l0op::Assign(kArange(executor, {starts}, {step->To(dtype)}), out, executor);
}
