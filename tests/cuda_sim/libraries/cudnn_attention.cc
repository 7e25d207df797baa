#include "tests/cuda_sim/libraries/cudnn_attention.h"

#include <algorithm>
#include <bit>

namespace opzero::cuda_sim::cudnn {
namespace {

constexpr auto kMatmulStep = CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR;
constexpr auto kBadPattern = CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN;

FlowTensor FlowTensorOf(const Descriptor& descriptor) {
  FlowTensor tensor = {descriptor.Integer(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                       descriptor.Integer(CUDNN_ATTR_TENSOR_DATA_TYPE),
                       descriptor.Integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                       descriptor.Integer(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
                       descriptor.Integer(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0,
                       descriptor.Integers(CUDNN_ATTR_TENSOR_DIMENSIONS),
                       descriptor.Integers(CUDNN_ATTR_TENSOR_STRIDES)};
  if (tensor.by_value) tensor.lengths = tensor.strides = {1, 1, 1, 1};
  Need(tensor.lengths.size() == 4 && tensor.strides.size() == 4, CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
       "tensor ", tensor.id, " of an attention must have four dimensions");
  Need(tensor.is_16_bit() || tensor.type == CUDNN_DATA_FLOAT || tensor.type == CUDNN_DATA_INT32 ||
           (tensor.is_virtual && tensor.type == CUDNN_DATA_BOOLEAN),
       CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "the simulator lacks data type ", tensor.type);
  if (descriptor.Has(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC)) {
    tensor.offsets = std::make_shared<FlowTensor>(
        FlowTensorOf(descriptor.Child(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC)));
    Need(tensor.offsets->lengths[0] == tensor.lengths[0] + 1, CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
         "tensor ", tensor.id, " needs one offset more than it has batches");
  }
  return tensor;
}

FlowStep FlowStepOf(const Descriptor& operation) {
  FlowStep step = {operation.type()};
  const auto connect = [&](std::initializer_list<Attribute> inputs, Attribute output) {
    for (const Attribute input : inputs) {
      if (operation.Has(input)) step.inputs.push_back(FlowTensorOf(operation.Child(input)));
    }
    step.output = FlowTensorOf(operation.Child(output));
  };
  switch (step.type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: {
      const Descriptor& function = operation.Child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
      step.mode = function.Integer(CUDNN_ATTR_POINTWISE_MODE);
      step.axis = function.Integer(CUDNN_ATTR_POINTWISE_AXIS);
      connect({CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
               CUDNN_ATTR_OPERATION_POINTWISE_TDESC},
              CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
      break;
    }
    case kMatmulStep:
      connect({CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC},
              CUDNN_ATTR_OPERATION_MATMUL_CDESC);
      if (operation.Has(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC)) {
        step.row_counts =
            FlowTensorOf(operation.Child(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC));
      }
      break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      step.mode = operation.Child(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
                      .Integer(CUDNN_ATTR_REDUCTION_OPERATOR);
      connect({CUDNN_ATTR_OPERATION_REDUCTION_XDESC}, CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
      break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      connect({CUDNN_ATTR_OPERATION_RESHAPE_XDESC}, CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
      break;
    case CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR:
      connect({CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC,
               CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC},
              CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC);
      Need(std::has_single_bit(static_cast<uint64_t>(step.inputs[0].lengths[2])),
           CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "the size of a page is no power of two");
      break;
    default:
      throw Refusal(kBadPattern, "an attention has no operation of type ", step.type);
  }
  return step;
}

std::vector<FlowStep> InFlowOrder(std::vector<FlowStep> waiting) {
  const auto awaited = [&](const FlowTensor& input) {
    return std::ranges::any_of(waiting,
                               [&](const FlowStep& step) { return step.output.id == input.id; });
  };
  std::vector<FlowStep> ordered;
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(
        waiting, [&](const FlowStep& step) { return std::ranges::none_of(step.inputs, awaited); });
    Need(ready != waiting.end(), kBad, "the graph has a cycle");
    ordered.push_back(*ready);
    waiting.erase(ready);
  }
  return ordered;
}

void AddAddressed(std::vector<FlowTensor>& tensors, const FlowTensor& tensor) {
  if (tensor.is_virtual || std::ranges::count(tensors, tensor.id, &FlowTensor::id) > 0) return;
  tensors.push_back(tensor);
  if (tensor.offsets != nullptr) AddAddressed(tensors, *tensor.offsets);
}

// The engines move 16 bytes at a time.
void NeedWholeVectors(const FlowTensor& tensor) {
  constexpr int64_t kVectorBytes = 16;
  Need(tensor.alignment % kVectorBytes == 0 && std::ranges::count(tensor.strides, 1) == 1 &&
           std::ranges::all_of(tensor.strides,
                               [&](int64_t stride) {
                                 const int64_t bytes = stride * BytesOf(tensor.format());
                                 return stride == 1 || (bytes > 0 && bytes % kVectorBytes == 0);
                               }),
       CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "the rows of tensor ", tensor.id,
       " are not distinct and aligned");
}

// From cuDNN's release notes, and from reports by PyTorch's and the frontend's users.
std::string SuspicionOf(const AttentionFlow& flow, const FlowStep& scores) {
  constexpr int64_t kKeyTile = 128;
  const bool is_causal = std::ranges::any_of(flow.steps, [](const FlowStep& step) {
    return step.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR &&
           step.mode == CUDNN_POINTWISE_CMP_GE;
  });
  if (flow.queries == 1 && is_causal && scores.inputs[1].lengths[1] != flow.heads) {
    return "cuDNN may decode wrongly with grouped heads and a causal mask";
  }
  if (flow.is_backward && flow.keys % kKeyTile != 0) {
    return "cuDNN's backward attention may take in keys past the end of its last tile";
  }
  return {};
}

}  // namespace

Format FlowTensor::format() const {
  if (type == CUDNN_DATA_HALF) return Format::kFloat16;
  return type == CUDNN_DATA_BFLOAT16 ? Format::kBfloat16 : Format::kFloat32;
}

std::string AttentionFlow::KernelKey() const {
  std::string key = absl::StrCat(queries == 1);
  for (const FlowStep& step : steps) absl::StrAppend(&key, " ", step.type, ":", step.mode);
  for (const FlowTensor& tensor : tensors) absl::StrAppend(&key, " ", tensor.type);
  return key;
}

// A deterministic backward pass stores every score's gradient.
size_t AttentionFlow::WorkspaceBytes() const {
  return 260 + (is_backward ? batches * heads * queries * keys * BytesOf(format) : 0);
}

bool IsAttention(const Descriptor& graph) {
  return std::ranges::any_of(graph.Children(CUDNN_ATTR_OPERATIONGRAPH_OPS),
                             [](const DescriptorPtr& op) { return op->type() == kMatmulStep; });
}

bool IsOnlyForAttention(const Descriptor& descriptor) {
  if (descriptor.type() == CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
    return descriptor.Integer(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32;
  }
  switch (descriptor.Child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
              .Integer(CUDNN_ATTR_POINTWISE_MODE)) {
    case CUDNN_POINTWISE_SUB:
    case CUDNN_POINTWISE_DIV:
    case CUDNN_POINTWISE_EXP:
    case CUDNN_POINTWISE_LOG:
    case CUDNN_POINTWISE_GEN_INDEX:
    case CUDNN_POINTWISE_CMP_LT:
    case CUDNN_POINTWISE_CMP_GE:
    case CUDNN_POINTWISE_CMP_GT:
    case CUDNN_POINTWISE_LOGICAL_AND:
      return true;
    default:
      return IsOnlyForAttention(descriptor.Child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC));
  }
}

AttentionFlow FlowOf(const Descriptor& graph) {
  AttentionFlow flow = {};
  for (const DescriptorPtr& operation : graph.Children(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    flow.steps.push_back(FlowStepOf(*operation));
  }
  flow.steps = InFlowOrder(std::move(flow.steps));
  std::vector<const FlowStep*> matmuls;
  for (const FlowStep& step : flow.steps) {
    for (const FlowTensor& input : step.inputs) AddAddressed(flow.tensors, input);
    AddAddressed(flow.tensors, step.output);
    if (step.row_counts) AddAddressed(flow.tensors, *step.row_counts);
    if (step.type == kMatmulStep) matmuls.push_back(&step);
  }
  Need(matmuls.size() == 2 || matmuls.size() == 5, kBadPattern, "no attention has ", matmuls.size(),
       " matmuls");
  const FlowStep& scores = *matmuls[0];
  flow.format = scores.inputs[0].format();
  flow.is_backward = matmuls.size() == 5;
  flow.is_dynamic = graph.Integer(CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED) != 0;
  flow.batches = scores.output.lengths[0];
  flow.heads = scores.output.lengths[1];
  flow.queries = scores.output.lengths[2];
  flow.keys = scores.output.lengths[3];
  flow.suspicion = SuspicionOf(flow, scores);

  Need(scores.inputs[0].is_16_bit(), CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
       "attention takes only 16-bit heads");
  Need(!flow.is_backward || !flow.is_dynamic, kBadPattern,
       "the backward engine does not support dynamic shapes");
  Need(std::max(scores.inputs[0].lengths[3], matmuls[1]->output.lengths[3]) <= 256,
       CUDNN_STATUS_NOT_SUPPORTED_SHAPE, "the heads are too large");
  for (const FlowTensor& tensor : flow.tensors) {
    if (tensor.is_16_bit() || (tensor.type == CUDNN_DATA_FLOAT && tensor.lengths[3] > 1)) {
      NeedWholeVectors(tensor);
    }
  }
  return flow;
}

}  // namespace opzero::cuda_sim::cudnn
