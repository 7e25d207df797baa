#include "backends/cuda/libraries/operands.h"

#include <ranges>

namespace opzero::cuda::libraries {

std::vector<int64_t> KeyOf(const LibraryCall& call) {
  const std::vector<Action> actions = ActionsOf(call);
  std::vector<int64_t> key = {std::ssize(call.attributes), std::ssize(actions),
                              call.outputs[0].shape.size()};
  key.insert(key.end(), call.attributes.begin(), call.attributes.end());
  for (const Action action : actions) key.push_back(static_cast<int64_t>(action));
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    const op::KernelTensor& tensor = OperandAt(call, slot);
    key.push_back(static_cast<int64_t>(tensor.dtype));
    for (const op::Dims& dims : {tensor.shape, SteppedStrides(tensor)}) {
      key.insert(key.end(), dims.begin(), dims.end());
    }
  }
  return key;
}

op::Strides DenseStridesIn(const op::Shape& shape, const op::Dims& order) {
  op::Strides strides = shape;
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::optional<op::DataType> CommonType(const LibraryCall& call, MathMode mode) {
  using enum op::DataType;
  const op::DataType a = call.inputs[0].dtype;
  const op::DataType b = call.inputs[1].dtype;
  if (a == b) return a;
  if (a != kFloat32 && b != kFloat32) return std::nullopt;
  const op::DataType narrow = a == kFloat32 ? b : a;
  if (mode == MathMode::kAllowLess || (mode == MathMode::kAllowFloat16 && narrow == kFloat16)) {
    return narrow;
  }
  return std::nullopt;
}

}  // namespace opzero::cuda::libraries
