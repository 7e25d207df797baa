#include "backends/host/families/lines.h"

#include <algorithm>
#include <cstdlib>

namespace opzero::host {
namespace {

size_t OperandCount(const op::KernelCall& call) { return call.inputs.size() + call.outputs.size(); }

const op::KernelTensor& Operand(const op::KernelCall& call, size_t operand) {
  return operand < call.inputs.size() ? call.inputs[operand]
                                      : call.outputs[operand - call.inputs.size()];
}

}  // namespace

Lines::Axes Lines::AxesOf(const op::KernelCall& call, bool skips_other_shapes) {
  const op::Shape& shape = call.inputs.front().shape;
  Axes axes(shape.size());
  for (int axis = 0; axis < shape.size(); ++axis) axes[axis].length = shape[axis];
  for (size_t operand = 0; operand < OperandCount(call); ++operand) {
    const op::KernelTensor& tensor = Operand(call, operand);
    if (skips_other_shapes && tensor.shape != shape) continue;
    for (int axis = 0; axis < shape.size(); ++axis) {
      axes[axis].strides[operand] = tensor.strides[axis];
    }
  }
  return axes;
}

Lines Lines::Along(const op::KernelCall& call, int axis) {
  Axes others = AxesOf(call, false);
  const Axis along = others[axis];
  others.erase(others.begin() + axis);
  std::ranges::sort(others, {}, [last = OperandCount(call) - 1](const Axis& other) {
    return std::abs(other.strides[last]);
  });
  return {call, along, others};
}

Lines Lines::OfOneElement(const op::KernelCall& call) {
  Axes axes = AxesOf(call, true);
  std::ranges::reverse(axes);
  return {call, {1, {}}, axes};
}

Lines::Lines(const op::KernelCall& call, const Axis& along, const Axes& others)
    : along_(along.strides), length_(along.length) {
  for (size_t operand = 0; operand < OperandCount(call); ++operand) {
    sizes_[operand] = op::SizeOf(Operand(call, operand).dtype);
  }
  const auto continues = [](const Axis& inner, const Axis& outer) {
    return std::ranges::equal(inner.strides, outer.strides, {},
                              [&](int64_t stride) { return stride * inner.length; });
  };
  for (const Axis& axis : others) {
    if (axis.length == 1) continue;
    count_ *= axis.length;
    if (!axes_.empty() && continues(axes_.back(), axis)) {
      axes_.back().length *= axis.length;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, {}});
}

bool Lines::RunsAcross(size_t operand) const {
  // With fewer, the cost of each step outweighs that of passing over the memory once per line.
  constexpr int64_t kLeastLines = 4;
  // A shorter line costs more to start than to walk.
  constexpr int64_t kLeastLength = 8;
  return widest_bundle() >= kLeastLines &&
         (length_ < kLeastLength ||
          std::abs(stride_across(operand)) < std::abs(stride_along(operand)));
}

void Lines::ForEachBundle(const op::KernelLaunch& launch, Range range,
                          absl::FunctionRef<void(const Bundle&)> visit) const {
  std::array<int64_t, op::kMaxRank> place{};
  PerOperand offsets{};
  const auto move = [&](size_t axis, int64_t steps) {
    place[axis] += steps;
    for (size_t i = 0; i < kMostOperands; ++i) offsets[i] += steps * axes_[axis].strides[i];
  };
  int64_t rest = range.first;
  for (size_t axis = 0; rest != 0 && axis < axes_.size(); ++axis) {
    move(axis, rest % axes_[axis].length);
    rest /= axes_[axis].length;
  }
  for (int64_t left = range.count; left > 0;) {
    Bundle bundle{*this, {}, std::min(left, widest_bundle() - place[0])};
    for (size_t i = 0; i < launch.addresses.size(); ++i) {
      bundle.starts[i] = static_cast<std::byte*>(launch.addresses[i]) + offsets[i] * sizes_[i];
    }
    visit(bundle);
    left -= bundle.count;
    move(0, bundle.count);
    for (size_t axis = 0; axis + 1 < axes_.size() && place[axis] == axes_[axis].length; ++axis) {
      move(axis, -place[axis]);
      move(axis + 1, 1);
    }
  }
}

}  // namespace opzero::host
