#include "tests/cuda_sim/libraries/cudnn_operations.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

namespace opzero::cuda_sim::cudnn {
namespace {

Format FormatOf(int64_t type) {
  if (type == CUDNN_DATA_HALF) return Format::kFloat16;
  if (type == CUDNN_DATA_BFLOAT16) return Format::kBfloat16;
  Need(type == CUDNN_DATA_FLOAT, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
       "the simulator lacks data type ", type);
  return Format::kFloat32;
}

bool AllAtLeast(const Sizes& sizes, int64_t least) { return std::ranges::min(sizes) >= least; }

bool IsPackedInSomeOrder(const Tensor& tensor) {
  std::vector<Operand::Axis> axes = tensor.AxesWithChannelsLast();
  std::ranges::sort(axes, std::greater(), &Operand::Axis::stride);
  return IsPacked(axes);
}

bool BroadcastsTo(const Tensor& from, const Tensor& to) {
  return std::ranges::equal(from.lengths, to.lengths,
                            [](int64_t own, int64_t full) { return own == full || own == 1; });
}

void AddTensor(std::vector<Tensor>& tensors, const Tensor& tensor) {
  const auto same_id = std::ranges::find(tensors, tensor.id, &Tensor::id);
  if (same_id == tensors.end()) return tensors.push_back(tensor);
  Need(*same_id == tensor, CUDNN_STATUS_BAD_PARAM_DUPLICATED_ENTRIES,
       "two different tensors have id ", tensor.id);
}

size_t InputCountOf(int64_t mode) {
  switch (mode) {
    case CUDNN_POINTWISE_RELU_FWD:
    case CUDNN_POINTWISE_IDENTITY:
      return 1;
    case CUDNN_POINTWISE_ADD:
    case CUDNN_POINTWISE_MUL:
    case CUDNN_POINTWISE_MAX:
    case CUDNN_POINTWISE_CMP_EQ:
      return 2;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return 3;
    default:
      throw Refusal(CUDNN_STATUS_NOT_SUPPORTED, "the simulator lacks pointwise mode ", mode);
  }
}

// The operations of a graph may come in any order.
std::vector<Pointwise> InOrder(std::vector<Pointwise> waiting) {
  const auto awaited = [&](const Tensor& input) {
    return std::ranges::any_of(waiting,
                               [&](const Pointwise& step) { return step.y.id == input.id; });
  };
  std::vector<Pointwise> ordered;
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(
        waiting, [&](const Pointwise& step) { return std::ranges::none_of(step.inputs, awaited); });
    Need(ready != waiting.end(), kBad, "the graph has a cycle");
    ordered.push_back(*ready);
    waiting.erase(ready);
  }
  return ordered;
}

}  // namespace

std::vector<Operand::Axis> Tensor::AxesWithChannelsLast() const {
  std::vector<Operand::Axis> axes;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (i != 1) axes.push_back({lengths[i], strides[i]});
  }
  if (lengths.size() > 1) axes.push_back({lengths[1], strides[1]});
  return axes;
}

bool IsPacked(const std::vector<Operand::Axis>& axes) {
  int64_t next = 1;
  for (const auto [length, stride] : std::views::reverse(axes)) {
    if (length != 1 && stride != next) return false;
    next *= length;
  }
  return true;
}

Tensor TensorOf(const Descriptor& descriptor) {
  const int64_t type = descriptor.Integer(CUDNN_ATTR_TENSOR_DATA_TYPE);
  const bool is_virtual = descriptor.Integer(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0;
  const bool is_boolean = is_virtual && type == CUDNN_DATA_BOOLEAN;
  Tensor tensor = {descriptor.Integer(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                   is_boolean ? Format::kFloat32 : FormatOf(type),
                   descriptor.Integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                   is_virtual,
                   is_boolean,
                   descriptor.Integers(CUDNN_ATTR_TENSOR_DIMENSIONS),
                   descriptor.Integers(CUDNN_ATTR_TENSOR_STRIDES)};
  Need(tensor.lengths.size() == tensor.strides.size(), kBad, "tensor ", tensor.id, " has ",
       tensor.lengths.size(), " dimensions but ", tensor.strides.size(), " strides");
  Need(AllAtLeast(tensor.lengths, 1) && AllAtLeast(tensor.strides, 0), kBad, "tensor ", tensor.id,
       " is empty or has a negative stride");
  Need(tensor.alignment > 0 && tensor.alignment % BytesOf(tensor.format) == 0, kBad, "tensor ",
       tensor.id, " cannot have an alignment of ", tensor.alignment);
  return tensor;
}

Window WindowOf(const Descriptor& descriptor) {
  Window window = {descriptor.Integer(CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
                   descriptor.Integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION,
                   descriptor.Integers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                   descriptor.Integers(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                   descriptor.Integers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                   descriptor.Integers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)};
  const int64_t rank = descriptor.Integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  for (const Sizes* sizes : {&window.strides, &window.dilations, &window.before, &window.after}) {
    Need(std::ssize(*sizes) == rank, kBad, "a list of ", sizes->size(), " for ", rank,
         " spatial dimensions");
  }
  Need(AllAtLeast(window.strides, 1) && AllAtLeast(window.dilations, 1), kBad,
       "a stride or dilation is below 1");
  Need(AllAtLeast(window.before, 0) && AllAtLeast(window.after, 0), kBad, "a padding is negative");
  return window;
}

Convolution ConvolutionOf(const Descriptor& descriptor) {
  using Result = Convolution::Result;
  const ConvolutionAttributes& names = *ConvolutionAttributesOf(descriptor.type());
  Convolution convolution = {
      names.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR         ? Result::kY
      : names.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR ? Result::kX
                                                                                   : Result::kW,
      WindowOf(descriptor.Child(names.convolution)),
      static_cast<float>(descriptor.Real(names.alpha)),
      static_cast<float>(descriptor.Real(names.beta)),
      TensorOf(descriptor.Child(names.x)),
      TensorOf(descriptor.Child(names.w)),
      TensorOf(descriptor.Child(names.y))};
  const Window& window = convolution.window;
  const Sizes& x = convolution.x.lengths;
  const Sizes& w = convolution.w.lengths;
  const Sizes& y = convolution.y.lengths;
  const size_t rank = window.strides.size() + 2;
  Need(x.size() == rank && w.size() == rank && y.size() == rank, kBad, "x, w and y must have ",
       rank, " dimensions");
  Need(x[0] == y[0], kBad, "x has a batch of ", x[0], " but y has ", y[0]);
  Need(w[0] == y[1], kBad, "w has ", w[0], " filters but y has ", y[1], " channels");
  Need(x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0, kBad, "no count of groups takes ", x[1],
       " channels to ", w[0], " by filters of ", w[1]);
  for (size_t i = 0; i + 2 < rank; ++i) {
    const int64_t room =
        x[i + 2] + window.before[i] + window.after[i] - window.dilations[i] * (w[i + 2] - 1) - 1;
    Need(room >= 0 && y[i + 2] == room / window.strides[i] + 1, kBad, "y cannot have length ",
         y[i + 2], " in dimension ", i + 2);
  }
  Need(IsPackedInSomeOrder(convolution.w), kBad, "the filter is not packed");
  return convolution;
}

Pointwise PointwiseOf(const Descriptor& descriptor) {
  const Descriptor& function = descriptor.Child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  Pointwise step = {
      .mode = function.Integer(CUDNN_ATTR_POINTWISE_MODE),
      .compute_type = function.Integer(CUDNN_ATTR_POINTWISE_MATH_PREC),
      .propagates_nan =
          function.Integer(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN,
      .lower_clip = static_cast<float>(function.Real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP)),
      .upper_clip = static_cast<float>(function.Real(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP,
                                                     std::numeric_limits<double>::infinity())),
      .lower_slope = static_cast<float>(function.Real(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE)),
      .x_scale = static_cast<float>(descriptor.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1)),
      .b_scale = static_cast<float>(descriptor.Real(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1)),
      .y = TensorOf(descriptor.Child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC))};
  const size_t count = InputCountOf(step.mode);
  for (const Attribute name :
       {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
        CUDNN_ATTR_OPERATION_POINTWISE_TDESC}) {
    Need(descriptor.Has(name) == (step.inputs.size() < count), kBad, "pointwise mode ", step.mode,
         " takes ", count, " inputs");
    if (!descriptor.Has(name)) continue;
    const Tensor& input = step.inputs.emplace_back(TensorOf(descriptor.Child(name)));
    Need(BroadcastsTo(input, step.y), CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
         "an input does not broadcast to tensor ", step.y.id);
    Need(input.is_boolean == (name == CUDNN_ATTR_OPERATION_POINTWISE_TDESC),
         CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "a predicate is boolean, and no other input");
  }
  return step;
}

OperationGraph GraphOf(const Descriptor& descriptor) {
  OperationGraph graph;
  std::set<int64_t> written;
  const auto add_output = [&](const Tensor& tensor) {
    Need(written.insert(tensor.id).second, kBad, "two operations write tensor ", tensor.id);
  };
  for (const DescriptorPtr& operation : descriptor.Children(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    if (operation->type() == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
      const Pointwise& step = graph.steps.emplace_back(PointwiseOf(*operation));
      for (const Tensor& tensor : step.inputs) AddTensor(graph.tensors, tensor);
      AddTensor(graph.tensors, step.y);
      add_output(step.y);
    } else {
      Need(ConvolutionAttributesOf(operation->type()) != nullptr,
           CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "only an attention has an operation of type ",
           operation->type());
      const Convolution& convolution = graph.convolutions.emplace_back(ConvolutionOf(*operation));
      for (const Tensor& tensor : {convolution.x, convolution.w, convolution.y})
        AddTensor(graph.tensors, tensor);
      add_output(convolution.output());
    }
  }
  for (const Tensor& tensor : graph.tensors) {
    Need(!tensor.is_virtual || written.contains(tensor.id), kBad, "nothing writes virtual tensor ",
         tensor.id);
  }
  graph.steps = InOrder(std::move(graph.steps));
  return graph;
}

}  // namespace opzero::cuda_sim::cudnn
