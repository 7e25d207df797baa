#include "backends/cuda/libraries/convolution_graph.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <utility>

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
Channels ChannelsOf(const LibraryCall& call) {
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    const op::KernelTensor& tensor = OperandAt(call, slot);
    if (LiesWith(Channels::kFirst, tensor) && LiesWith(Channels::kLast, tensor)) continue;
    return SteppedStrides(tensor)[1] == 1 ? Channels::kLast : Channels::kFirst;
  }
  return Channels::kLast;
}

std::optional<Channels> SharedChannels(const LibraryCall& call) {
  for (const Channels channels : {Channels::kLast, Channels::kFirst}) {
    bool shared = true;
    for (size_t slot = 0; slot < OperandCount(call); ++slot) {
      shared = shared && LiesWith(channels, OperandAt(call, slot));
    }
    if (shared) return channels;
  }
  return std::nullopt;
}

// cuDNN plans for windows whose positions overflow the 32 bits in which its kernels may count.
bool HasUsualWindows(const LibraryCall& call) {
  constexpr int64_t kFar = 1 << 30;
  const auto convolution = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& x = OperandAt(call, convolution.x_slot(call)).shape;
  double padded_image = 1;
  for (int axis = 0; axis < convolution.stride.size(); ++axis) {
    if (std::max(convolution.stride[axis], convolution.dilation[axis]) >= kFar) return false;
    padded_image *= static_cast<double>(x[2 + axis] + 2 * convolution.padding[axis]);
  }
  return padded_image < kFar && !convolution.HasShortY(call);
}

LibraryCall FormOf(LibraryCall call, op::DataType factors, Channels channels) {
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

CudnnDescriptor Settings(cudnnPointwiseMode_t mode) {
  CudnnDescriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    settings.Set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION,
                 CUDNN_PROPAGATE_NAN);
  }
  return settings.Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Finalize();
}

class GraphBuilder {
 public:
  GraphBuilder(const LibraryCall& form, Alignment alignment, ReluForm relu)
      : form_(form),
        alignment_(alignment),
        relu_(relu),
        channels_(*SharedChannels(form)),
        next_virtual_slot_(OperandCount(form)) {}

  std::vector<CudnnDescriptor> Operations() && {
    const auto convolution = ArgumentsOf<ConvolutionCall>(form_);
    const PassNames& names = kPassNames[static_cast<size_t>(convolution.pass)];
    const std::vector<Action> steps = ActionsOf(form_);
    const auto value_after = [&](size_t count) {
      return count == steps.size() ? Operand(form_.inputs.size()) : Virtual(CUDNN_DATA_FLOAT);
    };
    CudnnDescriptor value = value_after(0);
    operations_.push_back(CudnnDescriptor(names.operation)
                              .Set(names.settings, Settings(convolution))
                              .Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                              .Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
                              .Set(names.first, Operand(0))
                              .Set(names.second, Operand(1))
                              .Set(names.result, value)
                              .Finalize());
    size_t slot = kFactors;
    for (size_t i = 0; i < steps.size(); ++i) {
      const CudnnDescriptor next = value_after(i + 1);
      if (steps[i] == Action::kRelu) {
        AddRelu(value, next);
      } else {
        // Only the second operand may be broadcast.
        AddPointwise(steps[i] == Action::kAdd ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_MUL,
                     {value, Operand(slot++)}, next);
      }
      value = next;
    }
    return std::move(operations_);
  }

 private:
  void AddPointwise(cudnnPointwiseMode_t mode, std::initializer_list<CudnnDescriptor> inputs,
                    const CudnnDescriptor& result) {
    constexpr CudnnDescriptor::Name kInputs[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                                 CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                                 CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
    CudnnDescriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, Settings(mode));
    for (size_t i = 0; const CudnnDescriptor& input : inputs) operation.Set(kInputs[i++], input);
    operations_.push_back(operation.Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result).Finalize());
  }

  void AddRelu(const CudnnDescriptor& x, const CudnnDescriptor& result) {
    if (relu_ == ReluForm::kBare) return AddPointwise(CUDNN_POINTWISE_RELU_FWD, {x}, result);
    const CudnnDescriptor rectified = Virtual(CUDNN_DATA_FLOAT);
    const CudnnDescriptor is_number = Virtual(CUDNN_DATA_BOOLEAN);
    AddPointwise(CUDNN_POINTWISE_RELU_FWD, {x}, rectified);
    AddPointwise(CUDNN_POINTWISE_CMP_EQ, {x, x}, is_number);
    AddPointwise(CUDNN_POINTWISE_BINARY_SELECT, {rectified, x, is_number}, result);
  }

  CudnnDescriptor Tensor(size_t slot, cudnnDataType_t type, const op::Shape& shape,
                         int alignment) const {
    return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, TensorId(slot))
        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
        .Set(CUDNN_ATTR_TENSOR_STRIDES, StridesWith(channels_, shape))
        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment)
        .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, slot >= OperandCount(form_))
        .Finalize();
  }

  CudnnDescriptor Operand(size_t slot) const {
    const op::KernelTensor& tensor = OperandAt(form_, slot);
    return Tensor(slot, CudnnType(tensor.dtype), tensor.shape, BytesOf(alignment_, tensor.dtype));
  }

  // A new one, of the output's shape.
  CudnnDescriptor Virtual(cudnnDataType_t type) {
    return Tensor(next_virtual_slot_++, type, form_.outputs[0].shape, kFullAlignment);
  }

  const LibraryCall& form_;
  Alignment alignment_;
  ReluForm relu_;
  Channels channels_;
  size_t next_virtual_slot_;
  std::vector<CudnnDescriptor> operations_;
};

}  // namespace

std::vector<LibraryCall> CudnnForms(const LibraryCall& call) {
  if (!HasUsualWindows(call)) return {};
  const auto convolution = ArgumentsOf<ConvolutionCall>(call);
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
  std::vector<LibraryCall> forms = {FormOf(call, *common, preferred)};
  // Few engines write another dtype than they read.
  if (forms[0].outputs[0].dtype != *common) forms.push_back(FormOf(call, kFloat32, preferred));
  return forms;
}

bool IsCudnnForm(const LibraryCall& call) {
  const op::DataType factors = call.inputs[0].dtype;
  const op::DataType result = call.outputs[0].dtype;
  return call.inputs[1].dtype == factors && ResultType(factors, result) == result &&
         SharedChannels(call) && HasUsualWindows(call);
}

CudnnDescriptor ConvolutionGraph(const LibraryCall& form, Alignment alignment, ReluForm relu,
                                 cudnnHandle_t handle) {
  CudnnDescriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  if (handle != nullptr) graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  return graph.Set(CUDNN_ATTR_OPERATIONGRAPH_OPS, GraphBuilder(form, alignment, relu).Operations())
      .Finalize();
}

}  // namespace opzero::cuda::libraries
