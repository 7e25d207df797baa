#include <algorithm>
#include <optional>
#include <vector>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/view.h"
#include "level0/pool.h"

namespace {

using l0op::PlaneSize;
using l0op::Window;
using l0op::WindowAxis;
using List = op::Named<const aclIntArray*>;

// A setting for the height and the width, or one for both. An empty list stands for `fallback`.
PlaneSize PairOf(List list, std::optional<PlaneSize> fallback = std::nullopt) {
  const std::vector<int64_t>& values = list->values;
  if (values.empty() && fallback) return *fallback;
  op::Require(values.size() == 1 || values.size() == 2, list.name, " is ", op::ListOf{values},
              ", but must have 1 or 2 entries");
  return {values.front(), values.back()};
}

Window WindowOf(PlaneSize kernel, PlaneSize stride, PlaneSize dilation, List padding,
                bool ceil_mode = false) {
  const std::vector<int64_t>& amounts = padding->values;
  const bool each_side = amounts.size() == 4;
  const PlaneSize before =
      each_side ? PlaneSize{amounts[0], amounts[2]} : PairOf(padding, {{0, 0}});
  const PlaneSize after = each_side ? PlaneSize{amounts[1], amounts[3]} : before;
  const auto axis = [&](size_t i) {
    return WindowAxis{kernel[i], stride[i], dilation[i], before[i], after[i]};
  };
  return {{axis(0), axis(1)}, ceil_mode};
}

constexpr PlaneSize kUndilated = {1, 1};

Window PoolWindow(op::NamedTensor x, List kernel, List stride, PlaneSize dilation, List padding,
                  bool ceil_mode) {
  op::ExpectType(x, op::kFloatTypes);
  const PlaneSize taps = PairOf(kernel);
  const Window window = WindowOf(taps, PairOf(stride, taps), dilation, padding, ceil_mode);
  l0op::ExpectWindowOver(x, window);
  for (const WindowAxis& axis : window.axes) {
    op::Require(std::max(axis.before, axis.after) <= axis.kernel / 2, "padding is ",
                op::ListOf{padding->values}, ", which is more than half of kernel ",
                op::ListOf{kernel->values});
  }
  return window;
}

// Pads further if `out` has room for more windows, and all of them start inside the input. That is
// what is left of a fractional padding in ggml. An output that awaits its shape has rank 0.
void StretchToFill(const aclTensor* out, const aclTensor* x, Window& window) {
  if (out->rank() != x->rank()) return;
  for (int position = x->rank() - 2; WindowAxis& axis : window.axes) {
    const int64_t reach = axis.before + x->shape()[position];
    const int64_t last = out->shape()[position++] - 1;
    if (last < 0 || last > (reach - 1) / axis.stride || window.ceil_mode) continue;
    axis.after = std::max(axis.after, last * axis.stride - reach + axis.extent());
  }
}

// Applies the output's rule, and gives it exactly the result's shape, so that a kernel writes it.
const aclTensor* Destination(op::NamedTensor out, const op::Shape& shape, op::NamedTensor x,
                             aclOpExecutor* executor) {
  op::ExpectMovedTo(out, shape, x);
  return l0op::View(out, shape, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnMaxPool, "aclnn_max_pool.h",
                       "torch.nn.functional.max_pool2d; padding may be (top, bottom, left, right), "
                       "and autoPad must be 0",
                       (Input, x), (IntArray, kernel), (IntArray, stride), (Int, autoPad),
                       (IntArray, padding), (IntArray, dilation), (Bool, ceilMode), (Output, out)) {
  op::Require(autoPad == 0, "autoPad is ", autoPad.value, ", but only 0 is supported");
  Window window = PoolWindow(x, kernel, stride, PairOf(dilation, kUndilated), padding, ceilMode);
  StretchToFill(out, x, window);
  const aclTensor* y = Destination(out, l0op::PooledShape(x, window), x, executor);
  l0op::Assign(l0op::MaxPool2d(x, window, executor), y, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMaxPool2dWithIndices, "aclnn_max_pool2d_with_indices.h",
                       "torch.nn.functional.max_pool2d(return_indices=True), into int32 or int64",
                       (Input, x), (IntArray, kernel), (IntArray, stride), (IntArray, padding),
                       (IntArray, dilation), (Bool, ceilMode), (Output, out),
                       (Output, indicesOut)) {
  const Window window =
      PoolWindow(x, kernel, stride, PairOf(dilation, kUndilated), padding, ceilMode);
  const op::Shape shape = l0op::PooledShape(x, window);
  const aclTensor* y = Destination(out, shape, x, executor);
  op::ExpectPositions(indicesOut, shape, x->shape()[x->rank() - 2] * x->shape().back());
  const auto [values, indices] =
      l0op::MaxPool2dWithIndices(x, window, indicesOut->dtype(), executor);
  l0op::Assign(values, y, executor);
  l0op::Assign(indices, l0op::View(indicesOut, shape, executor), executor);
}

OPZ_STATELESS_OPERATOR(aclnnAvgPool2d, "aclnn_avgpool2d.h",
                       "torch.nn.functional.avg_pool2d; a divisor of 0 overrides nothing, and no "
                       "mathMode lowers the precision",
                       (Input, x), (IntArray, kernel), (IntArray, stride), (IntArray, padding),
                       (Bool, ceilMode), (Bool, countIncludePad), (Int, divisor), (Int8, mathMode),
                       (Output, out)) {
  const Window window = PoolWindow(x, kernel, stride, kUndilated, padding, ceilMode);
  const aclTensor* y = Destination(out, l0op::PooledShape(x, window), x, executor);
  l0op::Assign(l0op::AvgPool2d(x, window, countIncludePad, divisor, executor), y, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAdaptiveAvgPool2d, "aclnn_adaptive_avg_pool2d.h",
                       "torch.nn.functional.adaptive_avg_pool2d", (Input, x),
                       (IntArray, outputSize), (Output, out)) {
  op::ExpectType(x, op::kFloatTypes);
  const PlaneSize size = PairOf(outputSize);
  const aclTensor* y = Destination(out, l0op::ResizedShape(x, size), x, executor);
  l0op::Assign(l0op::AdaptiveAvgPool2d(x, size, executor), y, executor);
}

OPZ_STATELESS_OPERATOR(aclnnIm2col, "aclnn_im2col.h", "torch.nn.functional.unfold", (Input, x),
                       (IntArray, kernel), (IntArray, dilation), (IntArray, padding),
                       (IntArray, stride), (Output, out)) {
  const Window window =
      WindowOf(PairOf(kernel), PairOf(stride), PairOf(dilation, kUndilated), padding);
  const aclTensor* y = Destination(out, l0op::UnfoldedShape(x, window), x, executor);
  l0op::Assign(l0op::Im2col(x, window, executor), y, executor);
}

OPZ_STATELESS_OPERATOR(aclnnUpsampleNearest2d, "aclnn_upsample_nearest_2d.h",
                       "torch.nn.functional.interpolate(x, size=outputSize, mode='nearest')",
                       (Input, x), (IntArray, outputSize), (Output, out)) {
  const PlaneSize size = PairOf(outputSize);
  const aclTensor* y = Destination(out, l0op::ResizedShape(x, size), x, executor);
  l0op::Assign(l0op::UpsampleNearest2d(x, size, executor), y, executor);
}
