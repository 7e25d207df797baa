#include "backends/cuda/libraries/samples.h"

#include <sstream>
#include <utility>

#include "absl/strings/str_replace.h"

namespace opzero::cuda::libraries {

op::KernelTensor Dense(op::DataType dtype, const op::Shape& shape) {
  return {dtype, shape, op::DenseStrides(shape)};
}

op::KernelTensor ChannelsLast(op::DataType dtype, const op::Shape& shape) {
  return {
      dtype, shape,
      DenseStridesIn(shape, shape.size() == 4 ? op::Dims{0, 2, 3, 1} : op::Dims{0, 2, 3, 4, 1})};
}

std::vector<Layer> SmallLayers() {
  return {{{2, 8, 7, 9}, {16, 8, 3, 3}, {1, 1}, {1, 1}, {1, 1}},
          {{1, 3, 12, 11}, {9, 3, 5, 4}, {2, 3}, {2, 1}, {1, 1}},
          {{2, 16, 5, 6}, {8, 16, 1, 1}, {2, 2}, {0, 0}, {1, 1}},
          {{1, 16, 6, 5}, {18, 8, 3, 2}, {1, 2}, {1, 0}, {2, 1}},
          {{2, 5, 6, 7}, {10, 1, 3, 3}, {1, 1}, {2, 3}, {2, 3}},
          {{1, 4, 1, 19}, {1, 4, 1, 5}, {1, 3}, {0, 6}, {1, 1}},
          {{1, 8, 4, 5, 3}, {8, 8, 2, 3, 2}, {1, 2, 1}, {1, 1, 0}, {1, 1, 1}},
          {{2, 4, 5, 3, 4}, {6, 2, 2, 2, 3}, {2, 1, 1}, {0, 1, 2}, {2, 1, 2}}};
}

LibraryCall ConvolutionOf(const Layer& layer, ConvolutionCall::Pass pass, op::DataType dtype,
                          bool channels_last, MathMode mode) {
  op::Shape y = {layer.x[0], layer.w[0]};
  for (int axis = 0; axis < layer.stride.size(); ++axis) {
    const int64_t reach = layer.dilation[axis] * (layer.w[2 + axis] - 1) + 1;
    y.push_back((layer.x[2 + axis] + 2 * layer.padding[axis] - reach) / layer.stride[axis] + 1);
  }
  const ConvolutionCall convolution = {.math_mode = mode,
                                       .pass = pass,
                                       .groups = layer.x[1] / layer.w[1],
                                       .stride = layer.stride,
                                       .padding = layer.padding,
                                       .dilation = layer.dilation};
  LibraryCall call = {
      {.inputs = {{}, {}}, .outputs = {{}}, .attributes = AttributesOf(convolution)}};
  const auto tensor = channels_last ? ChannelsLast : Dense;
  OperandAt(call, convolution.x_slot(call)) = tensor(dtype, layer.x);
  OperandAt(call, convolution.w_slot(call)) = tensor(dtype, layer.w);
  OperandAt(call, convolution.y_slot(call)) = tensor(dtype, y);
  return call;
}

void AppendStep(LibraryCall& call, Action step, const op::KernelTensor& operand) {
  using enum op::Primitive;
  constexpr op::DataType kFloat32 = op::DataType::kFloat32;
  EpilogueBuilder builder(call);
  const bool rectifies = step == Action::kRelu;
  const int32_t other =
      rectifies ? builder.Scalar(kFloat32, /*is_zero=*/true) : builder.Load(operand);
  const op::Primitive primitive = rectifies ? kMax : step == Action::kAdd ? kAdd : kMul;
  builder.Store(builder.Apply(primitive, kFloat32, {builder.stored(), other, kNoValue}));
}

LibraryCall WithEpilogue(LibraryCall call, std::string_view letters, int axis) {
  const op::KernelTensor out = call.outputs[0];
  op::Shape vector = op::Shape::Filled(out.shape.size(), 1);
  vector[axis] = out.shape[axis];
  for (const char letter : letters) {
    const Action step = letter == 's' ? Action::kMultiply : Action::kAdd;
    AppendStep(call, letter == 'r' ? Action::kRelu : step,
               letter == 'z' ? out : Dense(out.dtype, vector));
  }
  return call;
}

std::vector<LibraryCall> ConvolutionSamples() {
  using enum op::DataType;
  constexpr std::pair<op::DataType, MathMode> kPrecisions[] = {{kFloat32, MathMode::kExact},
                                                               {kFloat32, MathMode::kAllowTf32},
                                                               {kFloat16, MathMode::kExact},
                                                               {kBFloat16, MathMode::kExact}};
  std::vector<LibraryCall> calls;
  size_t turn = 0;
  const auto add = [&](const Layer& layer, ConvolutionCall::Pass pass, std::string_view letters,
                       bool channels_last) {
    const auto [dtype, mode] = kPrecisions[turn % std::size(kPrecisions)];
    calls.push_back(
        WithEpilogue(ConvolutionOf(layer, pass, dtype, channels_last, mode), letters, 1));
  };
  for (const Layer& layer : SmallLayers()) {
    for (const char* letters : {"", "b", "br", "zb", "zbr"}) {
      for (size_t i = 0; i < std::size(kPrecisions); ++i, ++turn) {
        for (const bool channels_last : {false, true})
          add(layer, kPasses[0], letters, channels_last);
      }
    }
    // The real cuDNN takes a tenth of a second over each of these, so precisions take turns.
    for (const char* letters : {"r", "z", "rb", "sbzr"}) {
      for (const bool channels_last : {false, true}) add(layer, kPasses[0], letters, channels_last);
      ++turn;
    }
    for (const auto& [pass, letters] : {std::pair(kPasses[1], "br"), {kPasses[2], "z"}}) {
      for (const bool channels_last : {false, true}) add(layer, pass, letters, channels_last);
      ++turn;
    }
    for (const bool channels_last : {false, true}) {
      add(layer, kPasses[0], "b", channels_last);
      op::DataType& bias = calls.back().inputs.back().dtype;
      bias = bias == kFloat32 ? kFloat16 : kFloat32;
    }
    ++turn;
  }
  return calls;
}

std::string Describe(const LibraryCall& call) {
  std::ostringstream text;
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    const op::KernelTensor& tensor = OperandAt(call, slot);
    text << tensor.dtype << tensor.shape << " strides " << tensor.strides << ", ";
  }
  text << "attributes " << op::ListOf{call.attributes};
  if (call.has_epilogue()) {
    text << ", then " << absl::StrReplaceAll(ToString(call.epilogue), {{"\n", "; "}});
  }
  return text.str();
}

}  // namespace opzero::cuda::libraries
