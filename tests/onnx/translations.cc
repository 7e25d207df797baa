#include "tests/onnx/translations.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/rearrange.h"
#include "aclnn_kernels/reshape.h"
#include "aclnnop/operators.h"
#include "level0/math.h"
#include "level0/padv3.h"
#include "level0/scatter_elements.h"
#include "level0/shape_op.h"
#include "level0/squeeze.h"
#include "level0/unsqueeze.h"

namespace onnx_cases {
namespace {

using ref::Dims;

template <typename... Arguments>
void Call(const Node& n, const Arguments&... arguments) {
  op::CallOperator(n.executor, arguments...);
}

const aclIntArray* Ints(const Node& n, const Dims& values) {
  return n.executor->AllocIntArray(values);
}

aclDataType TypeOf(const aclTensor* tensor) { return static_cast<aclDataType>(tensor->dtype()); }

int64_t AxisOf(const Node& n, int64_t axis) { return axis < 0 ? axis + n.in()->rank() : axis; }

Dims AllAxes(const Node& n) {
  Dims axes(n.in()->rank());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// As Python takes the end of a slice.
int64_t Bound(int64_t position, int64_t length, int64_t lowest, int64_t highest) {
  return std::clamp(position < 0 ? position + length : position, lowest, highest);
}

// The output is a level-0 result, which must have its very shape and dtype.
void Yield(const Node& n, const aclTensor* result) {
  ASSERT_NE(result, nullptr);
  EXPECT_EQ(harness::ToDims(result->shape()), harness::ToDims(n.out()->shape()));
  EXPECT_EQ(result->dtype(), n.out()->dtype());
  l0op::ViewCopy(result, n.out(), n.executor);
}

void Identity(const Node& n) { Call(n, aclnnInplaceCopyGetWorkspaceSize, n.out(), n.in()); }

using Combine = void (*)(const Node&, const aclTensor*, const aclTensor*, aclTensor* out);

template <auto kPhase1>
void Plain(const Node& n, const aclTensor* a, const aclTensor* b, aclTensor* out) {
  Call(n, kPhase1, a, b, out);
}

template <auto kPhase1>
void WithAlpha(const Node& n, const aclTensor* a, const aclTensor* b, aclTensor* out) {
  Call(n, kPhase1, a, b, n.executor->AllocScalar(1), out);
}

// Of one input or more.
template <Combine kCombine>
void Fold(const Node& n) {
  const aclTensor* result = n.in();
  for (size_t i = 1; i < n.data.inputs.size(); ++i) {
    aclTensor* next = n.executor->AllocTensor(n.out()->shape(), n.out()->dtype());
    kCombine(n, result, n.in(i), next);
    result = next;
  }
  Yield(n, result);
}

void Where(const Node& n) {
  Call(n, aclnnSWhereGetWorkspaceSize, n.in(0), n.in(1), n.in(2), n.out());
}

void Cast(const Node& n) { Call(n, aclnnCastGetWorkspaceSize, n.in(), TypeOf(n.out()), n.out()); }

void Reshape(const Node& n) {
  Dims shape = n.data.Entries(1);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && n.data.Int("allowzero", 0) == 0) shape[axis] = n.in()->shape()[axis];
  }
  Yield(n, l0op::Reshape(n.in(), Ints(n, shape), n.executor));
}

void Flatten(const Node& n) {
  Dims leading = n.data.inputs[0].shape();
  leading.resize(Bound(n.data.Int("axis", 1), n.in()->rank(), 0, n.in()->rank()));
  Yield(n, l0op::Reshape(n.in(), Ints(n, {ref::Count(leading), -1}), n.executor));
}

void Squeeze(const Node& n) {
  Yield(n, l0op::SqueezeNd(n.in(), Ints(n, n.data.Entries(1)), n.executor));
}

void Unsqueeze(const Node& n) {
  Yield(n, l0op::UnsqueezeNd(n.in(), Ints(n, n.data.Entries(1)), n.executor));
}

void Shape(const Node& n) {
  const int rank = n.in()->rank();
  Call(n, aclnnSliceGetWorkspaceSize, l0op::Shape_op(n.in(), n.executor), 0, n.data.Int("start", 0),
       n.data.Int("end", rank), 1, n.out());
}

void Transpose(const Node& n) {
  Dims order = AllAxes(n);
  std::ranges::reverse(order);
  if (n.data.ints.contains("perm")) order = n.data.ints.at("perm");
  Call(n, aclnnPermuteGetWorkspaceSize, n.in(), Ints(n, order), n.out());
}

void Slice(const Node& n) {
  const Dims starts = n.data.Entries(1);
  const Dims ends = n.data.Entries(2);
  const Dims axes = n.data.inputs.size() > 3 ? n.data.Entries(3) : AllAxes(n);
  Dims steps = n.data.Entries(4);
  steps.resize(starts.size(), 1);
  const aclTensor* x = n.in();
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t length = n.data.inputs[0].shape()[AxisOf(n, axes[i])];
    const int64_t back = steps[i] < 0 ? 1 : 0;
    const int64_t start = Bound(starts[i], length, 0, length - back);
    const int64_t end = Bound(ends[i], length, -back, length - back);
    const int64_t count = (end - start + steps[i] - 1 + 2 * back) / steps[i];
    x = l0op::StridedSlice(x, axes[i], start, std::max<int64_t>(count, 0), steps[i], n.executor);
  }
  Yield(n, x);
}

void Split(const Node& n) {
  const int64_t axis = AxisOf(n, n.data.Int("axis", 0));
  const int64_t parts = std::ssize(n.data.outputs);
  Dims lengths = n.data.Entries(1);
  lengths.resize(parts, (n.data.inputs[0].shape()[axis] + parts - 1) / parts);
  for (int64_t part = 0, start = 0; part < parts; start += lengths[part++]) {
    Call(n, aclnnSliceGetWorkspaceSize, n.in(), axis, start, start + lengths[part], 1, n.out(part));
  }
}

void Pad(const Node& n) {
  const Dims given = n.data.Entries(1);
  const Dims axes = n.data.inputs.size() > 3 ? n.data.Entries(3) : AllAxes(n);
  const int64_t rank = n.in()->rank();
  Dims amounts(2 * rank);
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[AxisOf(n, axes[i])] = given[i];
    amounts[AxisOf(n, axes[i]) + rank] = given[i + axes.size()];
  }
  const std::string mode = n.data.Text("mode", "constant");
  Yield(n, l0op::PadV3(n.in(), n.executor->MakeConstant(amounts),
                       n.data.inputs.size() > 2 ? n.in(2) : nullptr,
                       mode == "wrap" ? "circular" : mode, false, n.executor));
}

void Expand(const Node& n) {
  const Dims shape = ref::BroadcastShapes(n.data.inputs[0].shape(), n.data.Entries(1));
  Call(n, aclnnExpandGetWorkspaceSize, n.in(), Ints(n, shape), n.out());
}

void Tile(const Node& n) {
  Call(n, aclnnRepeatGetWorkspaceSize, n.in(), Ints(n, n.data.Entries(1)), n.out());
}

void Concat(const Node& n) {
  const aclTensorList inputs = {{n.tensors.begin(), n.tensors.end() - 1}};
  Call(n, aclnnCatGetWorkspaceSize, &inputs, n.data.Int("axis", 0), n.out());
}

template <auto kPhase1>
void Indexed(const Node& n) {
  Call(n, kPhase1, n.in(0), n.data.Int("axis", 0), n.in(1), n.out());
}

void Scatter(const Node& n) {
  using enum l0op::ScatterCombine;
  const std::map<std::string, l0op::ScatterCombine> combines = {
      {"none", kAssign}, {"add", kAdd}, {"mul", kMultiply}};
  Yield(n, l0op::ScatterElements(n.in(0), n.data.Int("axis", 0), n.in(1), n.in(2),
                                 combines.at(n.data.Text("reduction", "none")), true, n.executor));
}

void TopK(const Node& n) {
  Call(n, aclnnTopkGetWorkspaceSize, n.in(), n.data.Entries(1).at(0), n.data.Int("axis", -1),
       n.data.Int("largest", 1) != 0, true, n.out(0), n.out(1));
}

void ArgMax(const Node& n) {
  const int64_t axis = AxisOf(n, n.data.Int("axis", 0));
  const bool keep = n.data.Int("keepdims", 1) != 0;
  if (n.data.Int("select_last_index", 0) == 0) {
    Call(n, aclnnArgMaxGetWorkspaceSize, n.in(), axis, keep, n.out());
    return;
  }
  aclTensor* from_end = n.executor->AllocTensor(n.out()->shape(), n.out()->dtype());
  Call(n, aclnnArgMaxGetWorkspaceSize, l0op::Flip(n.in(), Ints(n, {axis}), n.executor), axis, keep,
       from_end);
  const int64_t last = n.data.inputs[0].shape()[axis] - 1;
  Yield(n, l0op::Sub(n.executor->ConvertToTensor(last, from_end->dtype()), from_end, n.executor));
}

void CumSum(const Node& n) {
  const int64_t axis = n.data.Entries(1).at(0);
  const auto ordered = [&](const aclTensor* x) {
    return n.data.Int("reverse", 0) != 0 ? l0op::Flip(x, Ints(n, {axis}), n.executor) : x;
  };
  const aclTensor* x = ordered(n.in());
  if (n.data.Int("exclusive", 0) != 0) {
    Dims amounts(2 * n.data.inputs[0].rank());
    amounts[2 * AxisOf(n, axis)] = 1;
    amounts[2 * AxisOf(n, axis) + 1] = -1;
    x = l0op::PadV3(x, n.executor->MakeConstant(amounts), nullptr, "constant", true, n.executor);
  }
  aclTensor* sums = n.executor->AllocTensor(x->shape(), x->dtype());
  Call(n, aclnnCumsumGetWorkspaceSize, x, axis, TypeOf(x), sums);
  Yield(n, ordered(sums));
}

template <auto kPhase1, bool kTakesType>
void Reduce(const Node& n) {
  const Dims axes = n.data.Entries(1);
  const bool keep = n.data.Int("keepdims", 1) != 0;
  if (axes.empty() && n.data.Int("noop_with_empty_axes", 0) != 0) {
    Identity(n);
  } else if constexpr (kTakesType) {
    Call(n, kPhase1, n.in(), Ints(n, axes), keep, TypeOf(n.in()), n.out());
  } else {
    Call(n, kPhase1, n.in(), Ints(n, axes), keep, n.out());
  }
}

template <auto kPhase1>
void AlongAxis(const Node& n) {
  Call(n, kPhase1, n.in(), n.data.Int("axis", -1), n.out());
}

template <auto kPhase1>
void Unary(const Node& n) {
  Call(n, kPhase1, n.in(), n.out());
}

template <auto kPhase1>
void Binary(const Node& n) {
  Call(n, kPhase1, n.in(0), n.in(1), n.out());
}

void Gelu(const Node& n) {
  const int64_t approximate = n.data.Text("approximate", "none") == "tanh" ? 1 : 0;
  Call(n, aclnnGeluV2GetWorkspaceSize, n.in(), approximate, n.out());
}

void Softplus(const Node& n) {
  Call(n, aclnnSoftplusGetWorkspaceSize, n.in(), n.executor->AllocScalar(1),
       n.executor->AllocScalar(20), n.out());
}

void Trilu(const Node& n) {
  Call(n, n.data.Int("upper", 1) != 0 ? aclnnTriuGetWorkspaceSize : aclnnTrilGetWorkspaceSize,
       n.in(), n.data.inputs.size() > 1 ? n.data.Entries(1).at(0) : 0, n.out());
}

// docs/testing.md has the totals.
constexpr Translation kTranslations[] = {
    {"Add", Fold<WithAlpha<aclnnAddGetWorkspaceSize>>, 8},
    {"ArgMax", ArgMax, 16},
    {"Cast", Cast, 8, 52},
    {"CastLike", Cast, 8, 48},
    {"Concat", Concat, 12},
    {"CumSum", CumSum, 9},
    {"Expand", Expand, 2},
    {"Flatten", Flatten, 9},
    {"Gather", Indexed<aclnnGatherV2GetWorkspaceSize>, 4},
    {"GatherElements", Indexed<aclnnGatherGetWorkspaceSize>, 3},
    {"Identity", Identity, 1, 2},
    {"LogSoftmax", AlongAxis<aclnnLogSoftmaxGetWorkspaceSize>, 7, 0, false},
    {"Max", Fold<Plain<aclnnMaximumGetWorkspaceSize>>, 14},
    {"Min", Fold<Plain<aclnnMinimumGetWorkspaceSize>>, 14},
    {"Mul", Fold<Plain<aclnnMulGetWorkspaceSize>>, 9},
    {"Pad", Pad, 6},
    {"ReduceMax", Reduce<aclnnAmaxGetWorkspaceSize, false>, 9, 1},
    {"ReduceMean", Reduce<aclnnMeanGetWorkspaceSize, true>, 8, 0, false},
    {"ReduceMin", Reduce<aclnnAminGetWorkspaceSize, false>, 9, 1},
    {"ReduceSum", Reduce<aclnnReduceSumGetWorkspaceSize, true>, 12, 0, false},
    {"Reshape", Reshape, 10},
    {"Scatter", Scatter, 2},
    {"ScatterElements", Scatter, 5, 2},
    {"Shape", Shape, 11},
    {"Slice", Slice, 8},
    {"Softmax", AlongAxis<aclnnSoftmaxGetWorkspaceSize>, 7, 0, false},
    {"Split", Split, 16},
    {"Squeeze", Squeeze, 2},
    {"Sub", Fold<WithAlpha<aclnnSubGetWorkspaceSize>>, 9},
    {"Sum", Fold<WithAlpha<aclnnAddGetWorkspaceSize>>, 3},
    {"Tile", Tile, 2},
    {"TopK", TopK, 7},
    {"Transpose", Transpose, 7},
    {"Unsqueeze", Unsqueeze, 7},
    {"Where", Where, 2},
};

constexpr Translation kSampledTranslations[] = {
    {"Abs", Unary<aclnnAbsGetWorkspaceSize>, 1},
    {"And", Binary<aclnnLogicalAndGetWorkspaceSize>, 8},
    {"Cos", Unary<aclnnCosGetWorkspaceSize>, 2, 0, false},
    {"Div", Binary<aclnnDivGetWorkspaceSize>, 3, 7},
    {"Equal", Binary<aclnnEqTensorGetWorkspaceSize>, 8, 2},
    {"Erf", Unary<aclnnErfGetWorkspaceSize>, 1, 0, false},
    {"Exp", Unary<aclnnExpGetWorkspaceSize>, 2, 0, false},
    {"Gelu", Gelu, 4, 0, false},
    {"Greater", Binary<aclnnGtTensorGetWorkspaceSize>, 8},
    {"GreaterOrEqual", Binary<aclnnGeTensorGetWorkspaceSize>, 8},
    {"HardSwish", Unary<aclnnHardswishGetWorkspaceSize>, 1, 0, false},
    {"Less", Binary<aclnnLtTensorGetWorkspaceSize>, 8},
    {"LessOrEqual", Binary<aclnnLeTensorGetWorkspaceSize>, 8},
    {"Log", Unary<aclnnLogGetWorkspaceSize>, 2, 0, false},
    {"Neg", Unary<aclnnNegGetWorkspaceSize>, 2},
    {"Not", Unary<aclnnLogicalNotGetWorkspaceSize>, 3},
    {"Or", Binary<aclnnLogicalOrGetWorkspaceSize>, 8},
    {"Relu", Unary<aclnnReluGetWorkspaceSize>, 1},
    {"Sigmoid", Unary<aclnnSigmoidGetWorkspaceSize>, 2, 0, false},
    {"Sign", Unary<aclnnSignGetWorkspaceSize>, 1},
    {"Sin", Unary<aclnnSinGetWorkspaceSize>, 2, 0, false},
    {"Softplus", Softplus, 2, 0, false},
    {"Sqrt", Unary<aclnnSqrtGetWorkspaceSize>, 2},
    {"Tanh", Unary<aclnnTanhGetWorkspaceSize>, 2, 0, false},
    {"Trilu", Trilu, 18},
    {"Xor", Binary<aclnnLogicalXorGetWorkspaceSize>, 8},
};

}  // namespace

std::span<const Translation> Translations() { return kTranslations; }

std::span<const Translation> SampledTranslations() { return kSampledTranslations; }

}  // namespace onnx_cases
