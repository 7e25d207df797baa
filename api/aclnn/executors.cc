#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "aclnn/acl_meta.h"
#include "executor/executor.h"
#include "opdev/process/last_error.h"

namespace {

using opzero::Executor;
using opzero::Guard;
using TensorArgument = Executor::TensorArgument;

enum class Counting : uint8_t { kAll, kInputs, kOutputs };

bool Counts(Counting counting, const TensorArgument& argument) {
  return counting == Counting::kAll ||
         (counting == Counting::kInputs ? argument.is_input : argument.is_output);
}

// What a descriptor is matched by, where it overrides the index; otherwise 0. A list goes by its
// first member, which it owns.
uint64_t Identity(Counting counting, const aclTensor* tensor) {
  return counting == Counting::kAll ? 0 : opzero::SerialOf(tensor);
}

uint64_t Identity(Counting counting, const aclTensorList* list) {
  const bool matters = counting != Counting::kAll && list != nullptr && !list->values.empty();
  return matters ? opzero::SerialOf(list->values.front()) : 0;
}

// The position of the parameter that an index or a descriptor names.
int32_t FindParameter(std::span<const TensorArgument> arguments, Counting counting, size_t index,
                      uint64_t serial) {
  std::optional<int32_t> numbered;
  std::optional<int32_t> matching;
  size_t count = 0;
  for (const TensorArgument& argument : arguments) {
    if (argument.member != 0 || !Counts(counting, argument)) continue;
    const bool matches = serial != 0 && argument.serial == serial;
    if (count++ == index) numbered = argument.position;
    if (matches && (!matching || numbered == argument.position)) matching = argument.position;
  }
  if (matching) return *matching;
  if (!numbered) op::Fail("index is ", index, ", but the operator has ", count, " such tensors");
  return *numbered;
}

aclnnStatus SetAddress(const char* function, Counting counting, aclOpExecutor* handle, size_t index,
                       std::optional<size_t> member, uint64_t serial, void* base) {
  return Guard(function, [&] {
    Executor& executor = Executor::Of(handle);
    const std::span<const TensorArgument> arguments = executor.arguments();
    const int32_t position = FindParameter(arguments, counting, index, serial);
    const auto found = std::ranges::find_if(arguments, [&](const TensorArgument& argument) {
      return argument.position == position && argument.member == member.value_or(0);
    });
    op::Require(found != arguments.end(), "member is ", member.value_or(0),
                ", past the end of the list at index ", index);
    op::Require(found->is_member == member.has_value(), "index ", index,
                found->is_member ? " names a list" : " names a single tensor");
    op::Require(found->recorded != nullptr || base == nullptr, "index ", index,
                " names a tensor that was left out");
    const Executor::Binding binding{&*found, base};
    executor.Rebind({&binding, 1});
  });
}

}  // namespace

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  return Guard(__func__, [&] { Executor::Of(executor).MakeRepeatable(); });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return Guard(__func__, [&] {
    if (executor != nullptr) Executor::Recycle()(&Executor::Of(executor));
  });
}

#define OPZ_SETTERS(prefix, kind, counting)                                                    \
  aclnnStatus prefix##Set##kind##TensorAddr(aclOpExecutor* executor, size_t index,             \
                                            aclTensor* tensor, void* base) {                   \
    return SetAddress(__func__, counting, executor, index, std::nullopt,                       \
                      Identity(counting, tensor), base);                                       \
  }                                                                                            \
  aclnnStatus prefix##SetDynamic##kind##TensorAddr(                                            \
      aclOpExecutor* executor, size_t index, size_t member, aclTensorList* list, void* base) { \
    return SetAddress(__func__, counting, executor, index, member, Identity(counting, list),   \
                      base);                                                                   \
  }

OPZ_SETTERS(acl, , Counting::kAll)
OPZ_SETTERS(Acl, , Counting::kAll)
OPZ_SETTERS(acl, Input, Counting::kInputs)
OPZ_SETTERS(Acl, Input, Counting::kInputs)
OPZ_SETTERS(acl, Output, Counting::kOutputs)
OPZ_SETTERS(Acl, Output, Counting::kOutputs)
