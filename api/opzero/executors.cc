#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "executor/executor.h"
#include "opdev/process/last_error.h"
#include "opzero/opzero.h"

using op::Require;
using opzero::Executor;
using opzero::Guard;

const char* opzGetFlavor() { return opzero::FlavorName(); }

const char* opzGetVersion() { return OPZ_VERSION; }

aclnnStatus opzGetLaunchCount(const aclOpExecutor* executor, uint64_t* count) {
  return Guard(__func__, [&] {
    Require(count != nullptr, "count is null");
    *count = Executor::Of(executor).plan().launch_count();
  });
}

aclnnStatus opzDescribePlan(aclOpExecutor* executor, const char* format, const char** description) {
  return Guard(__func__, [&] {
    Require(format != nullptr, "format is null");
    Require(description != nullptr, "description is null");
    *description = Executor::Of(executor).Describe(format).c_str();
  });
}

aclnnStatus opzGetWorkspaceSize(const aclOpExecutor* executor, uint64_t* size) {
  return Guard(__func__, [&] {
    Require(size != nullptr, "size is null");
    *size = Executor::Of(executor).plan().workspace_size();
  });
}

aclnnStatus opzRebindTensor(aclOpExecutor* executor, const aclTensor* tensor, void* base) {
  return Guard(__func__, [&] {
    Require(tensor != nullptr, "tensor is null");
    absl::InlinedVector<Executor::Binding, 4> uses;
    for (const Executor::TensorArgument& argument : Executor::Of(executor).arguments()) {
      if (argument.serial == opzero::SerialOf(tensor)) uses.push_back({&argument, base});
    }
    Require(!uses.empty(), "tensor is not one that this executor was given");
    Executor::Of(executor).Rebind(uses);
  });
}

aclnnStatus opzMergeExecutors(aclOpExecutor* const* executors, uint64_t count,
                              uint64_t* workspaceSize, aclOpExecutor** merged) {
  return Guard(__func__, [&] {
    constexpr uint64_t kMaxCount = uint64_t{1} << 14;
    Require(count >= 1 && count <= kMaxCount, "count is ", count, ", not 1 to ", kMaxCount);
    Require(executors != nullptr, "executors is null");
    Require(workspaceSize != nullptr, "workspaceSize is null");
    Require(merged != nullptr, "merged is null");
    std::vector<Executor*> parts;
    std::unordered_set<const aclOpExecutor*> seen;
    for (uint64_t i = 0; i < count; ++i) {
      Require(executors[i] != nullptr, "executors[", i, "] is null");
      Require(seen.insert(executors[i]).second, "executors[", i, "] is listed twice");
      parts.push_back(&Executor::Of(executors[i]));
    }
    Executor::Owner owner = Executor::Merge(parts);
    std::ranges::for_each(parts, Executor::Recycle());
    *workspaceSize = owner->plan().workspace_size();
    *merged = Executor::HandOver(std::move(owner));
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is fixed.
void opzFreeDims(int64_t* dims) { delete[] dims; }

aclnnStatus opzExecute(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream) {
  return op::detail::RunPhase2(__func__, workspace, workspaceSize, executor, stream);
}
