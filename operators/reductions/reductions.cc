#include <algorithm>
#include <cmath>
#include <limits>

#include "level0/cumsum.h"
#include "level0/dot.h"
#include "level0/reduce_extremes.h"
#include "level0/reduce_prod.h"
#include "level0/scan.h"
#include "operators/reductions/reducing.h"

namespace op {
namespace {

// One division for each row, since the total lies between 1 and the row's length.
Tensor Softmax(const Tensor& scores, const Axes& axis) {
  const Tensor powers = Exp(scores - Amax(scores, axis));
  return powers * (1 / Sum(powers, axis));
}

}  // namespace

OPZ_STATELESS_OPERATOR((aclnnReduceSum, Python("sum")), "aclnn_reduce_sum.h",
                       "torch.sum(x, dims, keepDim, dtype=dtype)", (Input, x, kAllTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Type, dtype, kNone),
                       (Output, out, kSameType)) {
  Set(out, Sum(Cast(x, TypeArgument(dtype)), dims, keepDim));
}

OPZ_STATELESS_OPERATOR((aclnnReduceNansum, Python("nansum")), "aclnn_reduce_nansum.h",
                       "torch.nansum(x, dims, keepDim, dtype=dtype)", (Input, x, kAllTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Type, dtype, kNone),
                       (Output, out, kSameType)) {
  const Tensor terms = kInexactTypes.Contains(x.dtype()) ? Where(Eq(x, x), x, 0) : x;
  Set(out, Sum(Cast(terms, TypeArgument(dtype)), dims, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnProd, "aclnn_prod.h", "torch.prod(x, dtype=dtype)",
                       (Input, x, kAllTypes), (Type, dtype, kNone), (Output, out, kSameType)) {
  Set(out, Lower(l0op::ReduceProd, Cast(x, TypeArgument(dtype)), executor->AllocIntArray(Dims()),
                 false));
}

OPZ_STATELESS_OPERATOR(aclnnProdDim, "aclnn_prod.h", "torch.prod(x, dim, keepDim, dtype=dtype)",
                       (Input, x, kAllTypes), (Int, dim), (Bool, keepDim), (Type, dtype, kNone),
                       (Output, out, kSameType)) {
  const aclIntArray* axes = executor->AllocIntArray({AxisArgument(dim, x.rank())});
  Set(out, Lower(l0op::ReduceProd, Cast(x, TypeArgument(dtype)), axes, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnTrace, "aclnn_trace.h", "torch.trace", (Input, x, kAllTypes, Rank(2)),
                       (Output, out)) {
  const int64_t length = std::min(x.length(0), x.length(1));
  const Tensor diagonal = Gather(x, 1, Iota(x, length, 0, 2));
  const DataType dtype = kInexactTypes.Contains(x.dtype()) ? x.dtype() : DataType::kInt64;
  Set(out, Sum(Cast(diagonal, dtype), Dims(), false));
}

OPZ_STATELESS_OPERATOR((aclnnLogSumExp, Python("logsumexp")), "aclnn_logsumexp.h",
                       "torch.logsumexp", (Input, x, kRealTypes), (IntArray, dims, kNone),
                       (Bool, keepDim), (Output, out, kFloatTypes)) {
  const DataType dtype = Inexact(x.dtype());
  const Tensor wide = Widened(Cast(x, dtype), out);
  const Tensor largest = Amax(wide, dims);
  const Tensor shift = Where(Eq(Abs(largest), HUGE_VAL), 0, largest);
  Set(out, KeptIf(keepDim, Log(Sum(Exp(wide - shift), dims)) + shift, x, dims), dtype);
}

OPZ_STATELESS_OPERATOR(aclnnMean, "aclnn_mean.h", "torch.mean(x, dims, keepDim, dtype=dtype)",
                       (Input, x, kAllTypes), (IntArray, dims, kNone), (Bool, keepDim),
                       (Type, dtype, kNone), (Output, out, kSameType)) {
  Set(out, Mean(Cast(x, TypeArgument(dtype, kInexactTypes)), dims, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnAmax, "aclnn_amax.h", "torch.amax", (Input, x, kRealTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Output, out, kSameType)) {
  ExpectElementsAlong(x, Axes(dims).Of(x));
  Set(out, Amax(x, dims, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnAmin, "aclnn_amin.h", "torch.amin", (Input, x, kRealTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Output, out, kSameType)) {
  ExpectElementsAlong(x, Axes(dims).Of(x));
  Set(out, Amin(x, dims, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnMax, "aclnn_max.h", "torch.max, of all elements",
                       (Input, x, kRealTypes), (Output, out, kSameType)) {
  ExpectElementsAlong(x, Axes(Dims()).Of(x));
  Set(out, Amax(x, Dims(), false));
}

OPZ_STATELESS_OPERATOR(aclnnMin, "aclnn_min.h", "torch.min, of all elements",
                       (Input, x, kRealTypes), (Output, out, kSameType)) {
  ExpectElementsAlong(x, Axes(Dims()).Of(x));
  Set(out, Amin(x, Dims(), false));
}

OPZ_STATELESS_OPERATOR(aclnnAll, "aclnn_all.h", "torch.all", (Input, x, kAllTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Output, out)) {
  Set(out, Amin(Truth(x), dims, keepDim));
}

OPZ_STATELESS_OPERATOR(aclnnAny, "aclnn_any.h", "torch.any", (Input, x, kAllTypes),
                       (IntArray, dims, kNone), (Bool, keepDim), (Output, out)) {
  Set(out, Amax(Truth(x), dims, keepDim));
}

OPZ_STATELESS_OPERATOR((aclnnArgMax, Python("argmax")), "aclnn_argmax.h",
                       "torch.argmax, into int32 or int64", (Input, x, kRealTypes), (Int, dim),
                       (Bool, keepDim), (Output, out, kIndexTypes)) {
  PositionType(out, LengthAlong(x.shape(), AxisArgument(dim, x.rank())));
  Set(out, Lower(l0op::ArgMax, x, dim, keepDim));
}

// It takes no complex numbers, since torch_npu calls it for vdot too, and conjugates nothing.
OPZ_STATELESS_OPERATOR(aclnnDot, "aclnn_dot.h", "torch.dot", (Input, x, kRealNumberTypes, Rank(1)),
                       (Input, y, kRealNumberTypes, Rank(1)), (Output, out, kSameType)) {
  ExpectInput(y, x.shape(), x.dtype());
  Set(out, Lower(l0op::Dot, x, y));
}

OPZ_STATELESS_OPERATOR(aclnnCumsum, "aclnn_cumsum.h", "torch.cumsum(x, dim, dtype=dtype)",
                       (Input, x, kAllTypes), (Int, dim, Default("-1")), (Type, dtype, kNone),
                       (Output, out, kSameType)) {
  Set(out, Lower(l0op::Cumsum, Cast(x, TypeArgument(dtype)), AxisArgument(dim, x.rank())));
}

OPZ_STATELESS_OPERATOR(aclnnCumprod, "aclnn_cumprod.h", "torch.cumprod(x, dim, dtype=dtype)",
                       (Input, x, kAllTypes), (Scalar, dim, Default("-1")), (Type, dtype, kNone),
                       (Output, out, kSameType)) {
  const double given = dim->ToDouble();
  Require(kRealTypes.Contains(dim->dtype()) && given == std::trunc(given) &&
              std::abs(given) <= kMaxRank,
          "dim is ", *dim, ", which is not an axis");
  const int axis = AxisArgument({static_cast<int64_t>(given), dim.name}, x.rank());
  Set(out, Lower(l0op::Scan, Cast(x, TypeArgument(dtype)), axis, l0op::ScanCombine::kMultiply));
}

OPZ_STATELESS_OPERATOR(aclnnSoftmax, "aclnn_softmax.h", "torch.softmax", (Input, x, kFloatTypes),
                       (Int, dim, Default("-1")), (Output, out, kFloatTypes)) {
  Set(out, Softmax(Widened(x, out), dim), x.dtype());
}

OPZ_STATELESS_OPERATOR(aclnnScaledMaskedSoftmax, "aclnn_scaled_masked_softmax.h",
                       "torch.softmax(x * scale, -1) of what a true mask does not hide; with "
                       "causal, what lies above the diagonal is hidden instead",
                       (Input, x, kFloatTypes, Rank(2, kMaxRank)), (Input, mask, kBoolType),
                       (Double, scale, Default("1.0")), (Bool, causal),
                       (Output, out, kFloatTypes)) {
  if (!causal) ExpectBroadcastsTo(mask, x.shape());
  const Tensor hidden = causal ? Iota(x, x.length(-1), 1, 2) > Iota(x, x.length(-2), 0, 2) : mask;
  // Finite, so that a row which is all hidden gets equal weights.
  const Tensor scores =
      Where(hidden, std::numeric_limits<float>::lowest(), Widened(x, out) * scale);
  Set(out, Softmax(scores, -1), x.dtype());
}

OPZ_STATELESS_OPERATOR(aclnnLogSoftmax, "aclnn_logsoftmax.h", "torch.log_softmax",
                       (Input, x, kFloatTypes), (Int, dim, Default("-1")),
                       (Output, out, kFloatTypes)) {
  const Tensor wide = Widened(x, out);
  const Tensor shifted = wide - Amax(wide, dim);
  Set(out, shifted - Log(Sum(Exp(shifted), dim)), x.dtype());
}

OPZ_STATELESS_OPERATOR(aclnnSoftmaxBackward, "aclnn_softmax_backward.h",
                       "aten._softmax_backward_data, from aclnnSoftmax's result",
                       (Input, grad, kFloatTypes), (Input, result, kFloatTypes),
                       (Int, dim, Default("-1")), (Output, out, kFloatTypes)) {
  ExpectShape(result, grad.shape());
  const Tensor wide = Widened(grad, out);
  const Tensor shares = Cast(result, wide.dtype());
  Set(out, shares * (wide - Sum(wide * shares, dim)), grad.dtype());
}

OPZ_STATELESS_OPERATOR(aclnnLogSoftmaxBackward, "aclnn_logsoftmax_backward.h",
                       "aten._log_softmax_backward_data, from aclnnLogSoftmax's result",
                       (Input, grad, kFloatTypes), (Input, result, kFloatTypes),
                       (Int, dim, Default("-1")), (Output, out, kFloatTypes)) {
  ExpectShape(result, grad.shape());
  const Tensor wide = Widened(grad, out);
  Set(out, wide - Exp(Cast(result, wide.dtype())) * Sum(wide, dim), grad.dtype());
}

}  // namespace op
