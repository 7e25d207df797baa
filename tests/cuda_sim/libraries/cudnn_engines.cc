#include "tests/cuda_sim/libraries/cudnn_engines.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <span>

namespace opzero::cuda_sim::cudnn {
namespace {

enum EngineIndex : uint8_t {
  kTensorCore,
  kDownConverting,
  kAtomic,
  kTooLarge,
  kExact,
  kStrict,
  kCompiledTensorCore,
  kCompiledExact,
  kWinograd,
};

constexpr auto kEngines = std::to_array<Engine>({
    {.input_format = Format::kTf32},
    {.input_format = Format::kFloat16},
    {.deterministic = false},
    {.plan_fails = true},
    {},
    {.uses_workspace = false, .keeps_nan = true},
    {.input_format = Format::kTf32, .is_compiled = true},
    {.is_compiled = true},
    {.transforms = true},
});

constexpr int64_t kFusionAlignment = 16;

// A forward convolution, then a tensor to add if any, a bias, and a ReLU if any, all in one type.
bool IsPrecompiledPattern(const OperationGraph& graph) {
  const Convolution& convolution = graph.convolutions[0];
  Sizes by_channel(convolution.y.lengths.size(), 1);
  by_channel[1] = convolution.y.lengths[1];
  std::span<const Pointwise> steps = graph.steps;
  if (steps.back().mode == CUDNN_POINTWISE_RELU_FWD) steps = steps.first(steps.size() - 1);
  const auto adds = [](const Pointwise& step, const Sizes& lengths) {
    return step.mode == CUDNN_POINTWISE_ADD && step.inputs[1].lengths == lengths;
  };
  return convolution.result == Convolution::Result::kY &&
         (steps.size() == 1 || (steps.size() == 2 && adds(steps[0], convolution.y.lengths))) &&
         adds(steps.back(), by_channel) &&
         std::ranges::all_of(graph.tensors, [&](const Tensor& tensor) {
           return tensor.is_virtual || tensor.format == convolution.x.format;
         });
}

bool AllPacked(const OperationGraph& graph, bool channels_last) {
  return std::ranges::all_of(graph.tensors, [&](const Tensor& tensor) {
    std::vector<Operand::Axis> axes = tensor.AxesWithChannelsLast();
    if (!channels_last) std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
    return tensor.is_virtual || IsPacked(axes);
  });
}

// A convolution, then pointwise steps over its whole result.
void NeedEpilogue(const OperationGraph& graph) {
  constexpr cudnnStatus_t kPattern = CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN;
  const Convolution& convolution = graph.convolutions[0];
  Need(convolution.beta == 0, kPattern, "only a convolution with a beta of 0 takes an epilogue");
  for (const Pointwise& step : graph.steps) {
    Need(step.y.id != convolution.x.id && step.y.id != convolution.w.id &&
             step.y.id != convolution.y.id,
         kPattern, "no engine runs a pointwise operation before a convolution");
    Need(step.y.lengths == convolution.output().lengths && step.inputs[0].lengths == step.y.lengths,
         kPattern, "the first input of a pointwise operation may not be broadcast");
    Need(step.compute_type == CUDNN_DATA_FLOAT, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
         "a pointwise operation must compute in float32");
  }
  Need(AllPacked(graph, /*channels_last=*/true) ||
           (IsPrecompiledPattern(graph) && AllPacked(graph, /*channels_last=*/false)),
       CUDNN_STATUS_NOT_SUPPORTED_LAYOUT, "this fused graph must be packed with its channels last");
  for (const Tensor& tensor : graph.tensors) {
    Need(tensor.is_virtual || tensor.alignment % kFusionAlignment == 0, CUDNN_STATUS_NOT_SUPPORTED,
         "tensor ", tensor.id, " of a fused graph is not aligned to ", kFusionAlignment, " bytes");
  }
}

// The first of the two tensors that a convolution reads.
Format FactorFormat(const Convolution& convolution) {
  return (convolution.result == Convolution::Result::kX ? convolution.y : convolution.x).format;
}

// The orders follow cuDNN 9.19's, with engines to pass over put first.
std::vector<int64_t> Ranking(const OperationGraph& graph, bool is_fallback) {
  constexpr int64_t kLongSum = 64;
  const Convolution& convolution = graph.convolutions[0];
  const Sizes& w = convolution.w.lengths;
  const int64_t terms = std::accumulate(w.begin() + 1, w.end(), int64_t{1}, std::multiplies());
  const bool is_grouped = convolution.groups() > 1;
  if (graph.fused() && !IsPrecompiledPattern(graph)) {
    if (is_fallback || is_grouped) return {kCompiledTensorCore, kCompiledExact};
    return {kCompiledTensorCore};
  }
  if (is_fallback) return {kAtomic, kStrict};
  if (!graph.fused() && is_grouped && w[1] == 1) return {kCompiledExact, kStrict};
  if (graph.fused() && terms < kLongSum) return {kStrict, kTensorCore};
  std::vector<int64_t> engines = {kAtomic, kTooLarge, kTensorCore};
  if (FactorFormat(convolution) == Format::kFloat32) {
    engines = {kTensorCore, kDownConverting, kAtomic, kTooLarge, kExact};
    if (w.back() == 3) engines.insert(engines.end() - 1, kWinograd);
  }
  if (graph.fused()) engines.push_back(kStrict);
  return engines;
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
  if (transforms) return {CUDNN_NUMERICAL_NOTE_WINOGRAD};
  if (keeps_nan) return {CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP};
  return {};
}

std::vector<cudnnBackendBehaviorNote_t> Engine::Behavior() const {
  if (is_compiled) return {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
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
  for (const Tensor* tensor : {&convolution.x, &convolution.w, &convolution.y}) {
    Need(tensor->is_virtual || tensor->format == FactorFormat(convolution),
         CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "x, w and y differ in type");
  }
  if (graph.fused()) NeedEpilogue(graph);
}

std::vector<int64_t> SuggestEngines(const OperationGraph& graph, int64_t heuristic_mode) {
  try {
    Need(Offers(VendorLibrary::kCudnn, graph.fused()), CUDNN_STATUS_NOT_SUPPORTED,
         "no engine, as the test asked");
    NeedSupport(graph);
    const bool is_fallback = heuristic_mode == CUDNN_HEUR_MODE_FALLBACK;
    Need(is_fallback || std::ranges::min(graph.tensors, {}, &Tensor::alignment).alignment > 2,
         CUDNN_STATUS_NOT_SUPPORTED, "only fallback engines take tensors aligned to 2 bytes");
    return Ranking(graph, is_fallback);
  } catch (const Refusal& refusal) {
    LastRefusal(VendorLibrary::kCudnn) = refusal;
    return {};
  }
}

std::vector<int64_t> SuggestAttentionEngines() {
  if (!Offers(VendorLibrary::kCudnn, true)) return {};
  return {kAtomic, kTooLarge, kCompiledExact};
}

}  // namespace opzero::cuda_sim::cudnn
