#include "bench/driver.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "aclnnop/operators.h"
#include "opzero/opzero.h"

namespace {

template <typename T>
T FromWord(int64_t word) {
  if constexpr (std::is_pointer_v<T>) {
    return std::bit_cast<T>(word);
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(std::bit_cast<double>(word));
  } else {
    return static_cast<T>(word);
  }
}

struct Operator {
  std::string_view name;
  size_t arity;
  aclnnStatus (*phase1)(const int64_t* words, uint64_t* workspace_size, aclOpExecutor** executor);
  aclnnStatus (*phase2)(void* workspace, uint64_t size, aclOpExecutor* executor,
                        aclrtStream stream);
};

template <typename... Parameters>
std::tuple<Parameters...> ParametersOf(aclnnStatus (*phase1)(Parameters...));

template <auto kPhase1, auto kPhase2>
constexpr Operator MakeOperator(std::string_view name) {
  using Parameters = decltype(ParametersOf(kPhase1));
  constexpr size_t kArity = std::tuple_size_v<Parameters> - 2;
  const auto phase1 = [](const int64_t* words, uint64_t* size, aclOpExecutor** executor) {
    return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
      return kPhase1(FromWord<std::tuple_element_t<kAt, Parameters>>(words[kAt])..., size,
                     executor);
    }(std::make_index_sequence<kArity>());
  };
  return {name, kArity, phase1, kPhase2};
}

#define OPERATOR(name) MakeOperator<name##GetWorkspaceSize, name>(#name)
constexpr Operator kOperators[] = {
    OPERATOR(aclnnAdd),
    OPERATOR(aclnnAdds),
    OPERATOR(aclnnCast),
    OPERATOR(aclnnConstantPadNd),
    OPERATOR(aclnnConvolution),
    OPERATOR(aclnnConvolutionBackward),
    OPERATOR(aclnnCumsum),
    OPERATOR(aclnnEmbedding),
    OPERATOR(aclnnFlashAttentionScore),
    OPERATOR(aclnnFlashAttentionScoreGrad),
    OPERATOR(aclnnFusedInferAttentionScoreV2),
    OPERATOR(aclnnGather),
    OPERATOR(aclnnGelu),
    OPERATOR(aclnnGroupNorm),
    OPERATOR(aclnnIndexAdd),
    OPERATOR(aclnnInplaceMaskedScatter),
    OPERATOR(aclnnLayerNorm),
    OPERATOR(aclnnMatmul),
    OPERATOR(aclnnMaxPool2dWithIndices),
    OPERATOR(aclnnMean),
    OPERATOR(aclnnMm),
    OPERATOR(aclnnMul),
    OPERATOR(aclnnPermute),
    OPERATOR(aclnnReduceSum),
    OPERATOR(aclnnReflectionPad2d),
    OPERATOR(aclnnRelu),
    OPERATOR(aclnnRmsNorm),
    OPERATOR(aclnnRsqrt),
    OPERATOR(aclnnScatterAdd),
    OPERATOR(aclnnSilu),
    OPERATOR(aclnnSlice),
    OPERATOR(aclnnSoftmax),
    OPERATOR(aclnnSort),
    OPERATOR(aclnnTopk),
    OPERATOR(aclnnUpsampleNearest2d),
    OPERATOR(aclnnWeightQuantBatchMatmulV2),
};
#undef OPERATOR

// It only grows, as in a caller that keeps one for all its operators.
struct {
  aclError Reserve(uint64_t wanted) {
    if (wanted <= size) return ACL_SUCCESS;
    if (const aclError status = aclrtSynchronizeDevice()) return status;
    if (size > 0) aclrtFree(memory);
    const aclError status = aclrtMalloc(&memory, wanted, ACL_MEM_MALLOC_HUGE_FIRST);
    size = status == ACL_SUCCESS ? wanted : 0;
    return status;
  }

  void* memory = nullptr;
  uint64_t size = 0;
} workspace;

using Executor = std::unique_ptr<aclOpExecutor, decltype(&aclDestroyAclOpExecutor)>;

aclError RunOne(const BenchCall& call, aclrtStream stream, uint64_t* size) {
  const Operator& op = kOperators[call.op];
  aclOpExecutor* executor = nullptr;
  if (const aclError status = op.phase1(call.words, size, &executor)) return status;
  if (const aclError status = workspace.Reserve(*size)) {
    aclDestroyAclOpExecutor(executor);
    return status;
  }
  return op.phase2(workspace.memory, *size, executor, stream);
}

// Also reserves the workspace.
aclError Merge(std::span<const BenchCall> calls, uint64_t* size, Executor& merged) {
  std::vector<aclOpExecutor*> parts(calls.size());
  aclError status = ACL_SUCCESS;
  for (size_t i = 0; i < calls.size() && status == ACL_SUCCESS; ++i) {
    status = kOperators[calls[i].op].phase1(calls[i].words, size, &parts[i]);
  }
  aclOpExecutor* executor = nullptr;
  if (status == ACL_SUCCESS)
    status = opzMergeExecutors(parts.data(), parts.size(), size, &executor);
  if (status != ACL_SUCCESS) {
    for (aclOpExecutor* part : parts) {
      if (part != nullptr) aclDestroyAclOpExecutor(part);
    }
    return status;
  }
  merged.reset(executor);
  return workspace.Reserve(*size);
}

aclError Enqueue(std::span<const BenchCall> calls, BenchMode mode, int64_t repeats,
                 aclrtStream stream, uint64_t* size) {
  Executor merged(nullptr, aclDestroyAclOpExecutor);
  switch (mode) {
    case BenchMode::kEach:
      for (int64_t i = 0; i < repeats; ++i) {
        for (const BenchCall& call : calls) {
          if (const aclError status = RunOne(call, stream, size)) return status;
        }
      }
      return ACL_SUCCESS;
    case BenchMode::kMerged:
      for (int64_t i = 0; i < repeats; ++i) {
        if (const aclError status = Merge(calls, size, merged)) return status;
        if (const aclError status = opzExecute(workspace.memory, *size, merged.release(), stream)) {
          return status;
        }
      }
      return ACL_SUCCESS;
    case BenchMode::kLaunchOnly:
      if (const aclError status = Merge(calls, size, merged)) return status;
      if (const aclError status = aclSetAclOpExecutorRepeatable(merged.get())) return status;
      for (int64_t i = 0; i < repeats; ++i) {
        if (const aclError status = opzExecute(workspace.memory, *size, merged.get(), stream)) {
          return status;
        }
      }
      return ACL_SUCCESS;
  }
  return ACL_ERROR_INVALID_PARAM;
}

}  // namespace

int64_t BenchFind(const char* name, size_t arity) {
  const Operator* found = std::ranges::find(kOperators, std::string_view(name), &Operator::name);
  return found != std::end(kOperators) && found->arity == arity ? found - kOperators : -1;
}

aclError BenchRun(const BenchCall* calls, size_t count, BenchMode mode, int64_t repeats,
                  aclrtStream stream, uint64_t* workspace_size) {
  const aclError status = Enqueue({calls, count}, mode, repeats, stream, workspace_size);
  return status != ACL_SUCCESS ? status : aclrtSynchronizeStream(stream);
}
