#include "backends/cuda/libraries/convolution_plan.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "opdev/error.h"

namespace opzero::cuda::libraries {
namespace {

bool Tolerates(const op::KernelCall& form, cudnnBackendNumericalNote_t note) {
  const bool is_float32 = form.inputs[0].dtype == op::DataType::kFloat32;
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      return false;
    // For float32 this means TF32, and no other note says so.
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return !is_float32 || AllowsTf32(ConvolutionCall::Of(form).math_mode);
    // These may keep their transforms in the operands' dtype.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return is_float32;
    default:
      return true;
  }
}

// cuDNN offers engines whatever these shapes are, even wrong ones, so an offer is no evidence that
// an unusual broadcast works.
bool BroadcastsOnlyByChannel(const op::KernelCall& form) {
  const op::Shape& whole = form.outputs[0].shape;
  op::Shape by_channel = op::Shape::Filled(whole.size(), 1);
  by_channel[1] = whole[1];
  return std::all_of(form.inputs.begin() + kLibraryInputs, form.inputs.end(),
                     [&](const op::KernelTensor& input) {
                       return input.shape == whole || input.shape == by_channel;
                     });
}

bool IsPreciseEnough(const op::KernelCall& form, const CudnnDescriptor& configuration) {
  const CudnnDescriptor engine =
      configuration.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count = engine.GetArray(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                        notes.size(), notes.data());
  return std::all_of(notes.begin(), notes.begin() + count,
                     [&](cudnnBackendNumericalNote_t note) { return Tolerates(form, note); });
}

ConvolutionPlan Finish(const CudnnDescriptor& configuration, const CudnnTarget& target) {
  CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  if (target.description) {
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.description);
  } else {
    plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  }
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).Finalize();
  int64_t workspace_size = 0;
  plan.GetArray(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_size);
  return {plan, static_cast<uint64_t>(workspace_size)};
}

}  // namespace

std::vector<CudnnDescriptor> Configurations(const CudnnDescriptor& graph,
                                            cudnnBackendHeurMode_t mode,
                                            const CudnnTarget& target) {
  CudnnDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  if (target.description) heuristics.Set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.description);
  heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .Finalize();
  return heuristics.GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             heuristics.GetArray(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
}

uint64_t WorkspaceLimit(const op::KernelCall& form) {
  constexpr double kAlways = 32 << 20;
  constexpr double kPerOperandByte = 4;
  constexpr double kMost = uint64_t{1} << 40;
  double limit = kAlways;
  for (size_t slot = 0; slot < OperandCount(form); ++slot) {
    const op::KernelTensor& tensor = OperandAt(form, slot);
    limit += kPerOperandByte * op::SizeOf(tensor.dtype) * op::NumElements(tensor.shape);
  }
  return static_cast<uint64_t>(std::min(limit, kMost));
}

ConvolutionPlan PlanConvolution(const op::KernelCall& form, Alignment alignment,
                                uint64_t workspace_limit, const CudnnTarget& target) {
  if (!BroadcastsOnlyByChannel(form)) {
    op::FailWith(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
                 "cuDNN's epilogue takes only a value for each channel or for each element");
  }
  // cuDNN 9.19 offers its precompiled engines for a bias whatever alignment it is told.
  if (alignment != Alignment::kFull && !EpilogueOf(form).empty()) {
    op::FailWith(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "cuDNN's epilogue needs aligned addresses");
  }
  const CudnnDescriptor graph = ConvolutionGraph(form, alignment, target.handle);
  std::string reason = "none is offered";
  // An engine that is offered can still fail to compile, and then the next one may serve.
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const op::Error& error) {
      if (error.status() == ACL_ERROR_RT_MEMORY_ALLOCATION) throw;
      reason = error.what();
    }
  };
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<CudnnDescriptor> configurations;
    attempt([&] { configurations = Configurations(graph, mode, target); });
    for (const CudnnDescriptor& configuration : configurations) {
      reason = "those offered are imprecise, nondeterministic or need too much workspace";
      std::optional<ConvolutionPlan> plan;
      attempt([&] {
        if (IsPreciseEnough(form, configuration)) plan = Finish(configuration, target);
      });
      if (plan && plan->workspace_size <= workspace_limit) return *plan;
    }
  }
  op::FailWith(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "cuDNN has no engine for this graph: ", reason);
}

}  // namespace opzero::cuda::libraries
