#include "backends/cuda/libraries/convolution_graph.h"

#include <optional>

namespace opzero::cuda::libraries {
namespace {

using enum op::DataType;
using Pass = ConvolutionCall::Pass;

enum class Channels : uint8_t { kFirst, kLast };

// cuDNN tells the layout from the strides, those of axes of length 1 included.
op::Strides StridesWith(Channels channels, const op::Shape& shape) {
  op::Dims order = {0};
  for (int axis = 2; axis < shape.size(); ++axis) order.push_back(axis);
  order.insert(channels == Channels::kFirst ? 1 : order.size(), 1);
  return DenseStridesIn(shape, order);
}

bool LiesWith(Channels channels, const op::KernelTensor& tensor) {
  return SteppedStrides(tensor) ==
         SteppedStrides({tensor.dtype, tensor.shape, StridesWith(channels, tensor.shape)});
}

// Where the channels lie in the first operand that tells. Activations come first in every pass, so
// a chain of convolutions keeps the layout that it began with.
Channels ChannelsOf(const op::KernelCall& call) {
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    const op::KernelTensor& tensor = OperandAt(call, slot);
    if (LiesWith(Channels::kFirst, tensor) && LiesWith(Channels::kLast, tensor)) continue;
    return SteppedStrides(tensor)[1] == 1 ? Channels::kLast : Channels::kFirst;
  }
  return Channels::kLast;
}

std::optional<Channels> SharedChannels(const op::KernelCall& call) {
  for (const Channels channels : {Channels::kLast, Channels::kFirst}) {
    bool shared = true;
    for (size_t slot = 0; slot < OperandCount(call); ++slot) {
      shared = shared && LiesWith(channels, OperandAt(call, slot));
    }
    if (shared) return channels;
  }
  return std::nullopt;
}

op::KernelCall FormOf(op::KernelCall call, op::DataType factors, Channels channels) {
  call.inputs[0].dtype = call.inputs[1].dtype = factors;
  call.outputs[0].dtype = ResultType(factors, call.outputs[0].dtype);
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    op::KernelTensor& tensor = OperandAt(call, slot);
    tensor.strides = StridesWith(channels, tensor.shape);
  }
  return call;
}

cudnnDataType_t CudnnType(op::DataType dtype) {
  if (dtype == kFloat32) return CUDNN_DATA_FLOAT;
  return dtype == kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

// What cuDNN calls a pass and its parts.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  CudnnDescriptor::Name settings, alpha, beta, first, second, result;
};

constexpr PassNames kPassNames[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}};

// The number of groups follows from the tensors' shapes.
CudnnDescriptor Settings(const ConvolutionCall& convolution) {
  return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, convolution.stride.size())
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, convolution.padding)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, convolution.padding)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, convolution.dilation)
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, convolution.stride)
      .Finalize();
}

CudnnDescriptor Settings(EpilogueStep step) {
  CudnnDescriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  cudnnPointwiseMode_t mode =
      step == EpilogueStep::kAdd ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_MUL;
  if (step == EpilogueStep::kRelu) {
    mode = CUDNN_POINTWISE_RELU_FWD;
    settings.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                 CUDNN_PROPAGATE_NAN);
  }
  return settings.Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Finalize();
}

class GraphBuilder {
 public:
  GraphBuilder(const op::KernelCall& form, Alignment alignment)
      : form_(form),
        alignment_(alignment),
        channels_(*SharedChannels(form)),
        steps_(EpilogueOf(form)) {}

  std::vector<CudnnDescriptor> Operations() const {
    const ConvolutionCall convolution = ConvolutionCall::Of(form_);
    const PassNames& names = kPassNames[static_cast<size_t>(convolution.pass)];
    CudnnDescriptor value = ValueAfter(0);
    std::vector<CudnnDescriptor> operations = {CudnnDescriptor(names.operation)
                                                   .Set(names.settings, Settings(convolution))
                                                   .Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                                                   .Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
                                                   .Set(names.first, Operand(0))
                                                   .Set(names.second, Operand(1))
                                                   .Set(names.result, value)
                                                   .Finalize()};
    size_t slot = kLibraryInputs;
    for (const EpilogueStep step : steps_) {
      CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
      operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Settings(step))
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, value);
      // Only the second operand may be broadcast.
      if (step != EpilogueStep::kRelu) {
        operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Operand(slot++));
      }
      value = ValueAfter(operations.size());
      operations.push_back(operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, value).Finalize());
    }
    return operations;
  }

 private:
  CudnnDescriptor Tensor(size_t slot, op::DataType dtype, const op::Shape& shape) const {
    const bool is_virtual = slot >= OperandCount(form_);
    return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, TensorId(slot))
        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(dtype))
        .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .Set(CUDNN_ATTR_TENSOR_STRIDES, StridesWith(channels_, shape))
        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT,
             is_virtual ? kFullAlignment : BytesOf(alignment_, dtype))
        .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .Finalize();
  }

  CudnnDescriptor Operand(size_t slot) const {
    const op::KernelTensor& tensor = OperandAt(form_, slot);
    return Tensor(slot, tensor.dtype, tensor.shape);
  }

  // The accumulator after so many steps of the epilogue.
  CudnnDescriptor ValueAfter(size_t steps) const {
    if (steps == steps_.size()) return Operand(form_.inputs.size());
    return Tensor(OperandCount(form_) + steps, kFloat32, form_.outputs[0].shape);
  }

  const op::KernelCall& form_;
  Alignment alignment_;
  Channels channels_;
  std::vector<EpilogueStep> steps_;
};

}  // namespace

std::vector<op::KernelCall> CudnnForms(const op::KernelCall& call) {
  const ConvolutionCall convolution = ConvolutionCall::Of(call);
  if (convolution.HasShortY(call)) return {};
  const std::optional<op::DataType> common = CommonType(call, convolution.math_mode);
  const op::KernelTensor& weights = call.inputs[1];
  const Channels preferred = ChannelsOf(call);
  if (convolution.pass != Pass::kWeightGradient && call.inputs[0].dtype == kFloat32 &&
      weights.dtype != kFloat32) {
    for (const Channels channels : {preferred, Channels::kLast, Channels::kFirst}) {
      if (common && LiesWith(channels, weights)) return {FormOf(call, *common, channels)};
    }
    return {};
  }
  if (!common) return {FormOf(call, kFloat32, preferred)};
  std::vector<op::KernelCall> forms = {FormOf(call, *common, preferred)};
  // Few engines write another dtype than they read.
  if (forms[0].outputs[0].dtype != *common) forms.push_back(FormOf(call, kFloat32, preferred));
  return forms;
}

bool IsCudnnForm(const op::KernelCall& call) {
  const op::DataType factors = call.inputs[0].dtype;
  const op::DataType result = call.outputs[0].dtype;
  return call.inputs[1].dtype == factors && ResultType(factors, result) == result &&
         SharedChannels(call) && !ConvolutionCall::Of(call).HasShortY(call);
}

CudnnDescriptor ConvolutionGraph(const op::KernelCall& form, Alignment alignment,
                                 cudnnHandle_t handle) {
  CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (handle != nullptr) graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  return graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, GraphBuilder(form, alignment).Operations())
      .Finalize();
}

}  // namespace opzero::cuda::libraries
