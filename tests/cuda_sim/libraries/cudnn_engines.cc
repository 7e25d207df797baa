#include "tests/cuda_sim/libraries/cudnn_engines.h"

#include <algorithm>
#include <array>

namespace opzero::cuda_sim::cudnn {
namespace {

enum EngineIndex : uint8_t { kTensorCore, kDownConverting, kAtomic, kTooLarge, kExact, kFallback };

constexpr std::array<Engine, 6> kEngines = {{
    {.input_format = Format::kTf32},
    {.input_format = Format::kFloat16},
    {.deterministic = false},
    {.plan_fails = true},
    {},
    {.uses_workspace = false},
}};

constexpr int64_t kFusionAlignment = 16;

// The one fused pattern here: a forward convolution, then pointwise steps over its whole result.
void NeedEpilogue(const OperationGraph& graph) {
  constexpr cudnnStatus_t kPattern = CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN;
  const Convolution& convolution = graph.convolutions[0];
  Need(convolution.result == Convolution::Result::kY && convolution.beta == 0, kPattern,
       "only a forward convolution with a beta of 0 takes an epilogue");
  for (const Pointwise& step : graph.steps) {
    Need(step.y.id != convolution.x.id && step.y.id != convolution.w.id, kPattern,
         "no engine runs a pointwise operation before a convolution");
    Need(step.y.lengths == convolution.y.lengths && step.x.lengths == step.y.lengths, kPattern,
         "only the second input of a pointwise operation may be broadcast");
    Need(step.compute_type == CUDNN_DATA_FLOAT, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
         "a pointwise operation must compute in float32");
  }
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.is_virtual) continue;
    Need(IsPacked(tensor.AxesWithChannelsLast()), CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "tensor ",
         tensor.id, " of a fused graph is not packed with its channels last");
    Need(tensor.alignment % kFusionAlignment == 0, CUDNN_STATUS_NOT_SUPPORTED, "tensor ", tensor.id,
         " of a fused graph is not aligned to ", kFusionAlignment, " bytes");
  }
}

// Sorted by stride, each axis must step over all that the faster ones reach.
bool MayOverlapItself(const Tensor& tensor) {
  std::vector<Operand::Axis> axes = tensor.AxesWithChannelsLast();
  std::ranges::sort(axes, std::less(), &Operand::Axis::stride);
  int64_t reach = 0;
  for (const auto [length, stride] : axes) {
    if (length > 1 && stride <= reach) return true;
    reach += (length - 1) * stride;
  }
  return false;
}

}  // namespace

std::vector<cudnnBackendNumericalNote_t> Engine::Notes() const {
  // As in cuDNN 9.19, nothing but the note about tensor cores marks TF32.
  if (input_format == Format::kTf32) return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE};
  if (input_format == Format::kFloat16) {
    return {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS};
  }
  if (!deterministic) return {CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
  if (!uses_workspace) return {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP};
  return {};
}

size_t Engine::WorkspaceBytes(const OperationGraph& graph) const {
  if (!uses_workspace) return 0;
  // Small beside any operand, and no multiple of an alignment.
  return 256 + sizeof(float) * std::min<int64_t>(graph.convolutions[0].w.lengths[0], 63);
}

const Engine& EngineAt(int64_t global_index) {
  Need(global_index >= 0 && global_index < std::ssize(kEngines),
       CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND, "there is no engine ", global_index);
  return kEngines[global_index];
}

void NeedSupport(const OperationGraph& graph) {
  Need(graph.convolutions.size() == 1, CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN,
       "the simulator's engines take exactly one convolution");
  const Convolution& convolution = graph.convolutions[0];
  const Tensor& output = graph.steps.empty() ? convolution.output() : graph.steps.back().y;
  Need(!output.is_virtual, CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN, "the result is virtual");
  Need(!MayOverlapItself(output), CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "the result overlaps itself");
  Need(convolution.window.strides.size() <= 3, CUDNN_STATUS_NOT_SUPPORTED_SHAPE,
       "more than three spatial dimensions");
  Need(convolution.window.compute_type == CUDNN_DATA_FLOAT, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
       "the simulator's convolutions compute only in float32");
  Need(convolution.x.format == convolution.w.format &&
           (graph.fused() || convolution.x.format == convolution.y.format),
       CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "x, w and y differ in type");
  if (graph.fused()) NeedEpilogue(graph);
}

std::vector<int64_t> SuggestEngines(const OperationGraph& graph, int64_t heuristic_mode) {
  try {
    Need(Offers(VendorLibrary::kCudnn, graph.fused()), CUDNN_STATUS_NOT_SUPPORTED,
         "no engine, as the test asked");
    NeedSupport(graph);
    if (heuristic_mode == CUDNN_HEUR_MODE_FALLBACK) return {kAtomic, kFallback};
    Need(std::ranges::min(graph.tensors, {}, &Tensor::alignment).alignment > 2,
         CUDNN_STATUS_NOT_SUPPORTED, "only fallback engines take tensors aligned to 2 bytes");
  } catch (const Refusal& refusal) {
    LastRefusal(VendorLibrary::kCudnn) = refusal;
    return {};
  }
  if (graph.convolutions[0].x.format != Format::kFloat32) return {kAtomic, kTooLarge, kTensorCore};
  return {kTensorCore, kDownConverting, kAtomic, kTooLarge, kExact};
}

}  // namespace opzero::cuda_sim::cudnn
