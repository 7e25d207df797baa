// Pooling and unfolding.
#include "level0/pool.h"

#include <algorithm>
#include <utility>

#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/pool_families.h"
#include "level0/window_families.h"

namespace l0op {
namespace {

using opzero::PoolKind;

const op::Op kMaxPool2d("MaxPool2d", op::kFloatTypes);
const op::Op kMaxPool2dWithIndices("MaxPool2dWithIndices", op::kFloatTypes);
const op::Op kAvgPool2d("AvgPool2d", op::kFloatTypes);
const op::Op kAdaptiveAvgPool2d("AdaptiveAvgPool2d", op::kFloatTypes);
const op::Op kIm2col("Im2col", op::kAllTypes);
const FamilyOp<opzero::PoolCall> kPoolFamily(op::kFloatTypes);
const FamilyOp<opzero::UnfoldCall> kUnfoldFamily(op::kAllTypes);

// These keep all arithmetic on positions within int64.
constexpr int64_t kMaxSetting = INT32_MAX;
constexpr int64_t kMaxSide = int64_t{1} << 60;

PlaneSize PlaneOf(const op::Shape& shape) { return {shape[shape.size() - 2], shape.back()}; }

op::Shape WithPlane(op::Shape shape, PlaneSize size) {
  std::ranges::copy(size, shape.end() - size.size());
  op::NumElements(shape);
  return shape;
}

void ExpectImages(op::NamedTensor x) {
  op::ExpectRank(x, 3, 4);
  Require(x->format() != op::Format::kNHWC && x->format() != op::Format::kHWCN, x.name,
          " has format ", x->format(), ", but its axes must be in the order NCHW, at any strides");
  for (const int64_t side : PlaneOf(x->shape())) {
    Require(side >= 1 && side <= kMaxSide, x.name, " has shape ", x->shape(),
            ", but its height and width must be 1 to 2^60");
  }
}

template <typename Lower, typename... Extras>
op::Results RecordWindowed(const op::Op& op, aclOpExecutor* executor, const aclTensor* x,
                           const Window& window, const Lower& lower, const Extras&... extras) {
  const auto& [h, w] = window.axes;
  return op.Record(executor,
                   {{"x", x},
                    {"kernelH", h.kernel},
                    {"strideH", h.stride},
                    {"dilationH", h.dilation},
                    {"top", h.before},
                    {"bottom", h.after},
                    {"kernelW", w.kernel},
                    {"strideW", w.stride},
                    {"dilationW", w.dilation},
                    {"left", w.before},
                    {"right", w.after},
                    {"ceilMode", window.ceil_mode},
                    extras...},
                   lower);
}

op::Results Pool(aclOpExecutor* executor, const aclTensor* x, const Window& window,
                 const op::Shape& shape, PoolKind kind, int64_t divisor = 0,
                 DataType index_type = DataType::kUndefined) {
  const auto allocate = [&] {
    return op::Results(executor->AllocTensor(shape, x->dtype(), x->format()),
                       index_type == DataType::kUndefined
                           ? nullptr
                           : executor->AllocTensor(shape, index_type, x->format()));
  };
  return kPoolFamily.Record(executor, {{"x", x}},
                            {.axes = window.axes, .kind = kind, .divisor = divisor}, allocate);
}

// Combines each of the windows that lie side by side from the plane's first corner on. The result
// has `shape`, and is divided by `divisor` unless that is 0.
const aclTensor* ReduceTiles(aclOpExecutor* executor, const aclTensor* x, const op::Shape& shape,
                             PlaneSize tile, Primitive combine, int64_t divisor = 0) {
  Recorder& recorder = Recorder::Of(executor);
  Graph& graph = recorder.graph();
  const auto [rows, columns] = PlaneOf(shape);
  const op::Shape covered = WithPlane(shape, {rows * tile[0], columns * tile[1]});
  Value taps = recorder.Read(x);
  if (covered != x->shape()) {
    taps =
        graph.Slice(taps, op::Dims::Filled(x->rank(), 0), op::Dims::Filled(x->rank(), 1), covered);
  }
  op::Shape tiled = shape;
  tiled.insert(shape.size() - 1, tile[0]);
  tiled.push_back(tile[1]);
  const op::AxisSet within = 1U << (tiled.size() - 3) | 1U << (tiled.size() - 1);
  const DataType wide = op::ComputeType(x->dtype());
  Value result = graph.Reduce(combine, graph.Cast(graph.Reshape(taps, tiled), wide), within);
  if (divisor != 0) {
    result = graph.Apply(Primitive::kDiv, result, graph.Scalar(op::Scalar(divisor).To(wide)));
  }
  return recorder.Result(graph.Reshape(graph.Cast(result, x->dtype()), shape), x);
}

// A reduction fuses, but needs a few neighbours in a window to fill its vectors.
bool FillsVectors(const aclTensor* x, const op::Shape& shape, PlaneSize tile) {
  return (tile[1] > 2 && x->strides().back() == 1) || PlaneOf(shape) == PlaneSize{1, 1};
}

PlaneSize KernelOf(const Window& window) { return {window.axes[0].kernel, window.axes[1].kernel}; }

// The pool family gives each window to one thread, which suits small ones. A reduction shares
// large ones out, but only if they are tiles.
bool IsBetterReduced(const aclTensor* x, const op::Shape& shape, const Window& window) {
  constexpr int64_t kLargeWindow = 49;
  constexpr int64_t kHugeWindow = 256;
  constexpr int64_t kFewWindows = 4096;  // Too few to keep a GPU busy.
  if (op::NumElements(shape) == 0) return false;
  for (size_t i = 0; i < window.axes.size(); ++i) {
    const WindowAxis& axis = window.axes[i];
    const int64_t windows = PlaneOf(shape)[i];
    const bool abut = axis.extent() == axis.kernel && (axis.stride == axis.kernel || windows == 1);
    if (!abut || axis.before != 0 || windows * axis.kernel > PlaneOf(x->shape())[i]) return false;
  }
  const PlaneSize tile = KernelOf(window);
  if (FillsVectors(x, shape, tile)) return tile[0] * tile[1] >= kLargeWindow;
  return tile[0] * tile[1] >= kHugeWindow && op::NumElements(shape) <= kFewWindows;
}

}  // namespace

int64_t CountWindows(int64_t length, const WindowAxis& axis, bool ceil_mode) {
  const int64_t room = axis.before + length + axis.after - axis.extent();
  const int64_t rounded = room + (ceil_mode ? axis.stride - 1 : 0);
  Require(rounded >= 0, "kernel spans ", axis.extent(), " elements, but the padded input has ",
          room + axis.extent());
  const int64_t last = rounded / axis.stride;
  return ceil_mode && last * axis.stride >= axis.before + length ? last : last + 1;
}

void ExpectWindowAxis(const WindowAxis& axis) {
  const auto expect = [](const char* name, int64_t setting, int64_t lowest) {
    Require(setting >= lowest && setting <= kMaxSetting, name, " has ", setting,
            ", but its entries must be ", lowest, " to ", kMaxSetting);
  };
  expect("kernel", axis.kernel, 1);
  expect("stride", axis.stride, 1);
  expect("dilation", axis.dilation, 1);
  expect("padding", axis.before, 0);
  expect("padding", axis.after, 0);
}

void ExpectWindowOver(op::NamedTensor x, const Window& window) {
  ExpectImages(x);
  std::ranges::for_each(window.axes, ExpectWindowAxis);
}

op::Shape PooledShape(op::NamedTensor x, const Window& window) {
  ExpectWindowOver(x, window);
  const auto [height, width] = PlaneOf(x->shape());
  return WithPlane(x->shape(), {CountWindows(height, window.axes[0], window.ceil_mode),
                                CountWindows(width, window.axes[1], window.ceil_mode)});
}

op::Shape UnfoldedShape(op::NamedTensor x, const Window& window) {
  op::Shape shape = PooledShape(x, window);
  const auto [rows, columns] = PlaneOf(shape);
  shape.erase(shape.size() - 1);
  const int64_t channels = PlaneOf(shape)[0];
  return WithPlane(
      shape,
      {op::NumElements({channels, window.axes[0].kernel, window.axes[1].kernel}), rows * columns});
}

op::Shape ResizedShape(op::NamedTensor x, PlaneSize size) {
  ExpectImages(x);
  const PlaneSize plane = PlaneOf(x->shape());
  for (size_t i = 0; i < size.size(); ++i) {
    Require(size[i] >= 0 && size[i] <= INT64_MAX / plane[i], "outputSize is ", op::ListOf{size},
            ", which is negative or too large");
  }
  return WithPlane(x->shape(), size);
}

const aclTensor* MaxPool2d(const aclTensor* x, const Window& window, aclOpExecutor* executor) {
  const auto lower = [&]() -> op::Results {
    const op::Shape shape = PooledShape({x, "x"}, window);
    if (IsBetterReduced(x, shape, window)) {
      return ReduceTiles(executor, x, shape, KernelOf(window), Primitive::kMax);
    }
    return Pool(executor, x, window, shape, PoolKind::kMax);
  };
  return RecordWindowed(kMaxPool2d, executor, x, window, lower);
}

std::tuple<const aclTensor*, const aclTensor*> MaxPool2dWithIndices(const aclTensor* x,
                                                                    const Window& window,
                                                                    DataType indicesType,
                                                                    aclOpExecutor* executor) {
  const auto lower = [&] {
    const op::Shape shape = PooledShape({x, "x"}, window);
    const auto [height, width] = PlaneOf(x->shape());
    op::ExpectIndexType({indicesType, "indicesType"}, height * width);
    return Pool(executor, x, window, shape, PoolKind::kMax, /*divisor=*/0, indicesType);
  };
  const op::Results results = RecordWindowed(kMaxPool2dWithIndices, executor, x, window, lower,
                                             op::Argument("indicesType", indicesType));
  return {results.tensors[0], results.tensors[1]};
}

const aclTensor* AvgPool2d(const aclTensor* x, const Window& window, bool countIncludePad,
                           int64_t divisor, aclOpExecutor* executor) {
  const auto lower = [&]() -> op::Results {
    const op::Shape shape = PooledShape({x, "x"}, window);
    for (const WindowAxis& axis : window.axes) {
      Require(axis.dilation == 1, "dilation has ", axis.dilation, ", but an average takes only 1");
    }
    if (IsBetterReduced(x, shape, window)) {
      const PlaneSize tile = KernelOf(window);
      return ReduceTiles(executor, x, shape, tile, Primitive::kAdd,
                         divisor != 0 ? divisor : tile[0] * tile[1]);
    }
    return Pool(executor, x, window, shape,
                countIncludePad ? PoolKind::kAverageWithPadding : PoolKind::kAverage, divisor);
  };
  return RecordWindowed(kAvgPool2d, executor, x, window, lower,
                        op::Argument("countIncludePad", countIncludePad),
                        op::Argument("divisor", divisor));
}

const aclTensor* AdaptiveAvgPool2d(const aclTensor* x, PlaneSize size, aclOpExecutor* executor) {
  const auto lower = [&]() -> const aclTensor* {
    const op::Shape shape = ResizedShape({x, "x"}, size);
    const auto [height, width] = PlaneOf(x->shape());
    if (op::NumElements(shape) == 0 || height % size[0] != 0 || width % size[1] != 0) {
      return Pool(executor, x, {}, shape, PoolKind::kAdaptiveAverage);
    }
    const PlaneSize tile = {height / size[0], width / size[1]};
    const Window window = {{{{tile[0], tile[0]}, {tile[1], tile[1]}}}};
    if (FillsVectors(x, shape, tile) || IsBetterReduced(x, shape, window)) {
      return ReduceTiles(executor, x, shape, tile, Primitive::kAdd, tile[0] * tile[1]);
    }
    return Pool(executor, x, window, shape, PoolKind::kAverage);
  };
  return kAdaptiveAvgPool2d.Record(executor, {{"x", x}, {"height", size[0]}, {"width", size[1]}},
                                   lower);
}

const aclTensor* Im2col(const aclTensor* x, const Window& window, aclOpExecutor* executor) {
  const auto lower = [&] {
    const op::Shape shape = UnfoldedShape({x, "x"}, window);
    const PlaneSize windows = PlaneOf(PooledShape({x, "x"}, window));
    return kUnfoldFamily.Record(executor, {{"x", x}}, {.axes = window.axes, .windows = windows},
                                [&] { return executor->AllocTensor(shape, x->dtype()); });
  };
  return RecordWindowed(kIm2col, executor, x, window, lower);
}

}  // namespace l0op
