#include <array>

#include "aclnn_kernels/assign.h"
#include "level0/batch_norm.h"
#include "level0/convolution.h"
#include "operators/gradients.h"

namespace {

using l0op::Assign;
using List = op::Named<const aclIntArray*>;

op::ConvolutionSettings SettingsOf(List stride, List padding, List dilation, bool transposed,
                                   List output_padding, int64_t groups, int8_t math_mode) {
  const auto entries = [](List list) {
    op::Require(list->values.size() <= 3, list.name, " has ", list->values.size(),
                " entries, but a convolution has at most 3 spatial axes");
    return op::Dims(list->values);
  };
  return {.stride = entries(stride),
          .padding = entries(padding),
          .dilation = entries(dilation),
          .transposed = transposed,
          .output_padding = entries(output_padding),
          .groups = groups,
          .math_mode = math_mode};
}

void ExpectOperands(std::initializer_list<op::NamedTensor> operands) {
  for (const op::NamedTensor& operand : operands) {
    op::ExpectType(operand, op::kProductTypes);
    op::ExpectChannelsFirst(operand);
  }
}

void ExpectResult(op::NamedTensor out, const op::Shape& shape, op::DataType dtype) {
  op::ExpectOutput(out, shape, dtype, op::kProductTypes);
  op::ExpectChannelsFirst(out);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnConvolution, "aclnn_convolution.h", "torch.convolution", (Input, x),
                       (Input, weight), (OptionalInput, bias), (IntArray, stride),
                       (IntArray, padding), (IntArray, dilation), (Bool, transposed),
                       (IntArray, outputPadding), (Int, groups), (Output, out), (Int8, mathMode)) {
  ExpectOperands({x, weight});
  const op::ConvolutionSettings settings =
      SettingsOf(stride, padding, dilation, transposed, outputPadding, groups, mathMode);
  const op::Shape shape = op::ConvolutionShape(x->shape(), weight->shape(), settings);
  op::ExpectPerChannel(bias, shape[1], op::kProductTypes);
  ExpectResult(out, shape, op::ResultType({x, weight}));
  Assign(l0op::Convolution(x, weight, bias, settings, out->dtype(), executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnConvolutionBackward, "aclnn_convolution_backward.h",
                       "torch.ops.aten.convolution_backward; wanted has a flag for each gradient",
                       (Input, gradOut), (Input, x), (Input, weight), (OptionalIntArray, biasShape),
                       (IntArray, stride), (IntArray, padding), (IntArray, dilation),
                       (Bool, transposed), (IntArray, outputPadding), (Int, groups),
                       (BoolArray, wanted), (Int8, mathMode), (OptionalOutput, gradX),
                       (OptionalOutput, gradWeight), (OptionalOutput, gradBias)) {
  ExpectOperands({gradOut, x, weight});
  const op::ConvolutionSettings settings =
      SettingsOf(stride, padding, dilation, transposed, outputPadding, groups, mathMode);
  const op::Shape shape = op::ConvolutionShape(x->shape(), weight->shape(), settings);
  op::ExpectInput(gradOut, shape, gradOut->dtype());
  opzero::ExpectWanted(wanted, {gradX, gradWeight, gradBias});

  // All are computed before any is written, since an output may be one of the inputs.
  std::array<const aclTensor*, 3> gradients{};
  if (wanted->values[0]) {
    ExpectResult(gradX, x->shape(), x->dtype());
    gradients[0] = l0op::ConvolutionDataGradient(gradOut, weight, x->shape(), settings,
                                                 gradX->dtype(), executor);
  }
  if (wanted->values[1]) {
    ExpectResult(gradWeight, weight->shape(), weight->dtype());
    gradients[1] = l0op::ConvolutionWeightGradient(gradOut, x, weight->shape(), settings,
                                                   gradWeight->dtype(), executor);
  }
  if (wanted->values[2]) {
    if (biasShape != nullptr && !biasShape->values.empty()) {
      op::Require(biasShape->values.size() == 1 && biasShape->values[0] == shape[1],
                  "biasShape is ", op::ListOf{biasShape->values}, ", but gradOut has ", shape[1],
                  " channels");
    }
    op::ExpectOutput(gradBias, {shape[1]}, gradOut->dtype(), op::kProductTypes);
    gradients[2] = l0op::ChannelSum(gradOut, executor);
  }
  opzero::AssignWanted(wanted, gradients, {gradX, gradWeight, gradBias}, executor);
}
