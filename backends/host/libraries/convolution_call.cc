#include "backends/host/libraries/convolution_call.h"

#include <algorithm>
#include <utility>

#include "backends/host/threads.h"

namespace opzero::host {

op::Shape Box::shape() const {
  op::Shape shape = end;
  for (int i = 0; i < shape.size(); ++i) shape[i] -= start[i];
  return shape;
}

GroupedCall::GroupedCall(const op::KernelCall& call)
    : ConvolutionCall(ArgumentsOf<ConvolutionCall>(call)),
      slots{x_slot(call), w_slot(call), y_slot(call)},
      views(ViewsOf(call)) {
  for (const Tensor tensor : {kX, kW, kY}) {
    op::Shape& shape = shapes[tensor] = OperandAt(call, slots[tensor]).shape;
    shape[GroupedAxis(tensor)] /= groups;
    shape.insert(GroupedAxis(tensor), groups);
    if (slots[tensor] == call.inputs.size()) result = tensor;
  }
  for (size_t slot = 0; slot < views.size(); ++slot) {
    // The epilogue's operands are shaped like the result.
    Tensor tensor = result;
    for (const Tensor other : {kX, kW, kY}) {
      if (slots[other] == slot) tensor = other;
    }
    const int axis = GroupedAxis(tensor);
    op::Strides& strides = views[slot].strides;
    strides.insert(axis, strides[axis] * shapes[tensor][axis + 1]);
  }
  for (int i = 0; i < stride.size(); ++i) {
    const int axis = kFirstSpatialAxis + i;
    stride[i] = std::min(stride[i], shapes[kX][axis] + 2 * padding[i]);
    if (shapes[kW][axis] == 1) dilation[i] = 1;
  }
}

int GroupedCall::Shares() const {
  const int64_t filter = op::NumElements(shapes[kW]) / (groups * shapes[kW][1]);
  const double terms =
      static_cast<double>(op::NumElements(shapes[kY])) * static_cast<double>(filter);
  return SharesFor(terms / 8 + static_cast<double>(op::NumElements(shapes[kX])));
}

op::Strides ChannelsLast(const op::Shape& shape) {
  op::Strides strides = shape;
  int64_t size = std::exchange(strides[1], 1);
  for (int axis = shape.size() - 1; axis > 1; --axis) {
    strides[axis] = std::exchange(size, size * shape[axis]);
  }
  strides[0] = size;
  return strides;
}

void PreferChannelsLast(LibraryCall& call) {
  if (call.feeds_library) call.outputs[0].strides = ChannelsLast(call.outputs[0].shape);
}

void WriteBox(const Epilogue& epilogue, const Box& box, const View& sums, const Views& views,
              std::span<const op::ScalarBits> scalars) {
  Views parts = {sums};
  for (size_t slot = kFactors; slot < views.size(); ++slot) {
    parts.push_back(views[slot].From(box.start));
  }
  ForEachPlane(box.shape(), parts, [&](std::span<const Matrix> planes, Extent extent) {
    epilogue.Write(planes, extent, scalars);
  });
}

}  // namespace opzero::host
