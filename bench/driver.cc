#include "bench/driver.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "aclnnop/operators.h"

namespace {

template <typename T>
T FromWord(int64_t word) {
  if constexpr (std::is_pointer_v<T>) {
    return std::bit_cast<T>(word);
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
    OPERATOR(aclnnCast),
    OPERATOR(aclnnConstantPadNd),
    OPERATOR(aclnnEmbedding),
    OPERATOR(aclnnGather),
    OPERATOR(aclnnIndexAdd),
    OPERATOR(aclnnInplaceMaskedScatter),
    OPERATOR(aclnnMul),
    OPERATOR(aclnnPermute),
    OPERATOR(aclnnReduceSum),
    OPERATOR(aclnnReflectionPad2d),
    OPERATOR(aclnnSlice),
    OPERATOR(aclnnSoftmax),
    OPERATOR(aclnnSort),
    OPERATOR(aclnnTopk),
};
#undef OPERATOR

const Operator* Find(std::string_view name, size_t arity) {
  const Operator* found = std::ranges::find(kOperators, name, &Operator::name);
  return found != std::end(kOperators) && found->arity == arity ? found : nullptr;
}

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

template <typename Step>
aclError Time(int64_t repeats, aclrtStream stream, double* seconds, const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < repeats; ++i) {
    if (const aclError status = step()) return status;
  }
  const aclError status = aclrtSynchronizeStream(stream);
  *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return status;
}

using Executor = std::unique_ptr<aclOpExecutor, decltype(&aclDestroyAclOpExecutor)>;

}  // namespace

bool BenchKnows(const char* name, size_t words_per_call) {
  return Find(name, words_per_call) != nullptr;
}

aclError BenchBothPhases(const BenchCalls* calls, int64_t repeats, aclrtStream stream,
                         double* seconds) {
  const Operator* op = Find(calls->name, calls->words_per_call);
  if (op == nullptr) return ACL_ERROR_INVALID_PARAM;
  return Time(repeats, stream, seconds, [&]() -> aclError {
    for (size_t call = 0; call < calls->count; ++call) {
      uint64_t size = 0;
      aclOpExecutor* executor = nullptr;
      if (const aclError status = op->phase1(calls->words + call * op->arity, &size, &executor)) {
        return status;
      }
      if (const aclError status = workspace.Reserve(size)) {
        aclDestroyAclOpExecutor(executor);
        return status;
      }
      if (const aclError status = op->phase2(workspace.memory, size, executor, stream)) {
        return status;
      }
    }
    return ACL_SUCCESS;
  });
}

aclError BenchLaunches(const BenchCalls* calls, int64_t repeats, aclrtStream stream,
                       double* seconds) {
  const Operator* op = Find(calls->name, calls->words_per_call);
  if (op == nullptr) return ACL_ERROR_INVALID_PARAM;
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  if (const aclError status = op->phase1(calls->words, &size, &executor)) return status;
  const Executor owner(executor, aclDestroyAclOpExecutor);
  if (const aclError status = aclSetAclOpExecutorRepeatable(executor)) return status;
  if (const aclError status = workspace.Reserve(size)) return status;
  return Time(repeats, stream, seconds,
              [&] { return op->phase2(workspace.memory, size, executor, stream); });
}
