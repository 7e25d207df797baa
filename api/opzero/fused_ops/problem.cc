#include "api/opzero/fused_ops/problem.h"

#include <algorithm>
#include <limits>

namespace opzero::fused {
namespace {

using op::Require;

LabelSet OperandsOf(const opzFusedOpConfig& config, const Operation& operation) {
  LabelSet operands = operation.required;
  for (int bit = 0; bit < std::numeric_limits<uint32_t>::digits; ++bit) {
    if ((config.stages & OPZ_STAGE(bit)) == 0) continue;
    Require(IsPointer(bit), "stages has bit ", bit, ", which is no OPZ_PTR label");
    operation.RequireTakes(LabelAt(bit));
    if (operation.optional.Contains(LabelAt(bit))) operands.Add(LabelAt(bit));
  }
  for (const Label label : {OPZ_PTR_BN_Z_EQSCALE, OPZ_PTR_BN_Z_EQBIAS}) {
    Require(!operands.Contains(label) || operands.Contains(OPZ_PTR_ZDATA), "stages has ",
            NameOf(label), " without OPZ_PTR_ZDATA");
  }
  const bool rectifies = config.activation == OPZ_ACTIVATION_RELU;
  Require(rectifies || !operands.Contains(OPZ_PTR_ACTIVATION_BITMASK),
          "stages has OPZ_PTR_ACTIVATION_BITMASK, but activation is not OPZ_ACTIVATION_RELU");
  if (config.op == OPZ_FUSED_DACTIVATION_FORK_DBATCHNORM && rectifies) {
    operands.Add(OPZ_PTR_ACTIVATION_BITMASK);
  }
  if (config.op == OPZ_FUSED_BN_FINALIZE_STATISTICS_TRAINING &&
      (operands.Contains(OPZ_PTR_BN_RUNNING_MEAN) || operands.Contains(OPZ_PTR_BN_RUNNING_VAR))) {
    operands.Add(OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR);
  }
  return operands;
}

op::Shape ShapeArgument(std::span<const int64_t> lengths, const char* name) {
  Require(std::ranges::min(lengths) > 0, name, " is ", op::ListOf{lengths},
          ", but each length must be positive");
  return op::Shape(lengths);
}

int64_t OrOne(int64_t value) { return value == 0 ? 1 : value; }

}  // namespace

Problem::Problem(const opzFusedOpConfig& config)
    : op(config.op),
      operation(OperationOf(config.op)),
      operands(OperandsOf(config, operation)),
      rectifies(config.activation == OPZ_ACTIVATION_RELU),
      eq_type(op::TypeArgument({config.eqType, "eqType"}, op::kProductTypes)) {
  if (!operands.Contains(OPZ_PTR_XDATA)) {
    Require(config.xShape[1] > 0, "xShape has ", config.xShape[1], " channels");
    x_shape = y_shape = {1, config.xShape[1], 1, 1};
    return;
  }
  Require(rectifies || config.activation == OPZ_ACTIVATION_IDENTITY, "activation is ",
          static_cast<int>(config.activation), ", which is neither identity nor ReLU");
  channels_last = config.format == ACL_FORMAT_NHWC;
  Require(channels_last || config.format == ACL_FORMAT_NCHW, "format is ",
          static_cast<int>(config.format), ", not ACL_FORMAT_NCHW or ACL_FORMAT_NHWC");
  data_type = op::TypeArgument({config.dataType, "dataType"}, op::kProductTypes);
  x_shape = y_shape = ShapeArgument(config.xShape, "xShape");
  if (!operation.convolves()) return;
  w_shape = ShapeArgument(config.wShape, "wShape");
  convolution = {.stride = {OrOne(config.stride[0]), OrOne(config.stride[1])},
                 .padding = op::Dims(config.padding),
                 .dilation = {OrOne(config.dilation[0]), OrOne(config.dilation[1])},
                 .groups = OrOne(config.groups),
                 .math_mode = config.mathMode};
  y_shape = op::ConvolutionShape(x_shape, w_shape, convolution);
}

op::DataType Problem::TypeOf(Label label) const {
  constexpr LabelSet kEqVectors = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_BN_Z_EQSCALE,
                                   OPZ_PTR_BN_Z_EQBIAS};
  if (label == OPZ_PTR_ACTIVATION_BITMASK) return op::DataType::kUInt8;
  if (kEqVectors.Contains(label)) return eq_type;
  return ShapeOf(label).size() == 1 ? op::DataType::kFloat32 : data_type;
}

op::Shape Problem::ShapeOf(Label label) const {
  const auto data = [&](const op::Shape& shape) {
    return channels_last ? ChannelsLast(shape) : shape;
  };
  switch (label) {
    case OPZ_PTR_XDATA:
    case OPZ_PTR_DXDATA:
      return data(x_shape);
    case OPZ_PTR_WDATA:
    case OPZ_PTR_DWDATA:
      return data(w_shape);
    case OPZ_PTR_YDATA:
    case OPZ_PTR_DYDATA:
    case OPZ_PTR_ZDATA:
    case OPZ_PTR_DZDATA:
      return data(y_shape);
    case OPZ_PTR_ACTIVATION_BITMASK:
      return {(op::NumElements(x_shape) - 1) / 8 + 1};
    case OPZ_PTR_BN_EQSCALE:
    case OPZ_PTR_BN_EQBIAS:
      return {op == OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION ? y_shape[1] : x_shape[1]};
    default:
      return {y_shape[1]};
  }
}

}  // namespace opzero::fused
