// The part of every operator that the framework supplies: see opdev/operator.h.
#include "opdev/operator.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "executor/executor.h"
#include "opdev/last_error.h"
#include "opdev/process_lock.h"
#include "opdev/profiler.h"

namespace op {
namespace {

using opzero::Executor;
using enum ParameterKind;

std::vector<const OperatorInfo*>& Table() {
  static absl::NoDestructor<std::vector<const OperatorInfo*>> table;
  return *table;
}

template <typename T>
T*& PointerAt(void* argument) {
  return *static_cast<T**>(argument);
}

bool IsTensor(ParameterKind kind) { return kind <= kInOut; }

bool IsOptional(ParameterKind kind) {
  return kind == kOptionalInput || kind == kOptionalOutput || kind == kOptionalScalar ||
         kind == kOptionalIntArray;
}

bool IsWritten(ParameterKind kind) {
  return kind == kOutput || kind == kOptionalOutput || kind == kInOut;
}

void CheckArgument(const Parameter& parameter, void* argument) {
  const bool is_pointer = parameter.kind <= kText;
  if (!is_pointer) return;
  if (PointerAt<const void>(argument) == nullptr) {
    Require(IsOptional(parameter.kind), parameter.name, " is null");
  } else if (IsWritten(parameter.kind)) {
    opzero::DescriptorOf(PointerAt<const aclTensor>(argument)).CheckWritable(parameter.name);
  } else if (IsTensor(parameter.kind)) {
    opzero::DescriptorOf(PointerAt<const aclTensor>(argument)).CheckUsable(parameter.name);
  } else if (parameter.kind == kInputList) {
    const std::vector<const aclTensor*>& members = PointerAt<const aclTensorList>(argument)->values;
    for (size_t i = 0; i < members.size(); ++i) {
      Require(members[i] != nullptr, parameter.name, "[", i, "] is null");
      const opzero::Descriptor& member = opzero::DescriptorOf(members[i]);
      if (member.defect != nullptr)
        member.CheckUsable(absl::StrCat(parameter.name, "[", i, "]").c_str());
    }
  }
}

// Numbers the tensors for the address setters. A descriptor that is passed twice is recorded as
// two, so that each can be rebound alone.
void NoteTensors(const OperatorInfo& info, std::span<void* const> arguments, Executor& executor) {
  int32_t position = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ParameterKind kind = info.parameters[i].kind;
    if (!IsTensor(kind) && kind != kInputList) continue;
    const auto note = [&](const aclTensor* given, size_t member) {
      Require(given == nullptr || opzero::DescriptorOf(given).owner == nullptr,
              info.parameters[i].name,
              " belongs to an executor; op::CallOperator calls one operator inside another");
      const uint64_t serial = opzero::SerialOf(given);
      const bool repeated =
          given != nullptr &&
          std::ranges::count(executor.arguments(), serial, &Executor::TensorArgument::serial) > 0;
      const aclTensor* recorded = repeated ? executor.Duplicate(given) : given;
      executor.AddArgument({.serial = serial,
                            .recorded = recorded,
                            .member = member,
                            .position = position,
                            .dtype = given == nullptr ? DataType::kUndefined : given->dtype(),
                            .is_member = kind == kInputList,
                            .is_input = kind == kInOut || !IsWritten(kind),
                            .is_output = IsWritten(kind),
                            .is_empty = given == nullptr || given->num_elements() == 0});
      return recorded;
    };
    if (kind == kInputList) {
      const aclTensorList*& list = PointerAt<const aclTensorList>(arguments[i]);
      aclTensorList& recorded = executor.NewList();
      for (const aclTensor* member : list->values) {
        recorded.values.push_back(note(member, recorded.values.size()));
      }
      list = &recorded;
    } else {
      const aclTensor*& tensor = PointerAt<const aclTensor>(arguments[i]);
      tensor = note(tensor, 0);
    }
    ++position;
  }
}

void CheckArguments(const OperatorInfo& info, std::span<void* const> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) CheckArgument(info.parameters[i], arguments[i]);
}

void RecordNested(const OperatorInfo& info, std::span<void* const> arguments,
                  const std::function<void(aclOpExecutor*)>& body, aclOpExecutor* executor) {
  // As for a level-0 call: there, intermediates do not have the shapes that the rule would check.
  if (opzero::OpsPassThrough()) return;
  Require(executor != nullptr, "executor is null");
  try {
    CheckArguments(info, arguments);
    body(executor);
  } catch (...) {
    opzero::Recorder::Of(executor).NoteError(opzero::CurrentError(info.name));
    throw;
  }
}

opzero::CacheResult RecordAndPlan(const OperatorInfo& info, std::span<void* const> arguments,
                                  const std::function<void(aclOpExecutor*)>& body,
                                  Executor& executor) {
  opzero::RecentCall* recent =
      info.stateless ? &opzero::EntryForCall(info, arguments, executor.call_key()) : nullptr;
  if (recent != nullptr && recent->key == executor.call_key()) return executor.Repeat(*recent);
  try {
    body(&executor);
  } catch (...) {
    // What a body makes of an earlier failure's null matters less than that failure.
    if (!executor.first_error()) throw;
  }
  if (const std::optional<Error>& error = executor.first_error()) throw Error(*error);
  const opzero::CacheResult result = executor.Plan();
  if (recent != nullptr) executor.SaveTo(*recent);
  return result;
}

}  // namespace

std::vector<const OperatorInfo*> Operators() {
  const auto lock = opzero::LockProcessTables();
  std::vector<const OperatorInfo*> operators = Table();
  std::ranges::sort(operators, {},
                    [](const OperatorInfo* info) { return std::string_view(info->name); });
  return operators;
}

namespace detail {

uint64_t nested_call = 0;

bool RegisterOperator(const OperatorInfo& info) {
  const auto lock = opzero::LockProcessTables();
  Table().push_back(&info);
  return true;
}

aclnnStatus RunPhase1(const OperatorInfo& info, std::span<void* const> arguments,
                      const std::function<void(aclOpExecutor*)>& body, uint64_t* workspace_size,
                      aclOpExecutor** executor) noexcept {
  return opzero::Guard(info.name, [&] {
    Require(workspace_size != nullptr, "workspaceSize is null");
    Require(executor != nullptr, "executor is null");
    if (workspace_size == &nested_call) {
      RecordNested(info, arguments, body, *executor);
      return;
    }
    opzero::TraceSpan span("phase 1", info.name);
    CheckArguments(info, arguments);
    Executor::Owner owner = Executor::Acquire(info.name);
    NoteTensors(info, arguments, *owner);
    span.set_cache(NameOf(RecordAndPlan(info, arguments, body, *owner)));
    *workspace_size = owner->plan().workspace_size();
    *executor = owner.release();
  });
}

aclnnStatus RunPhase2(const char* name, void* workspace, uint64_t workspace_size,
                      aclOpExecutor* executor, aclrtStream stream) noexcept {
  return opzero::Guard(name,
                       [&] { Executor::Of(executor).Launch(workspace, workspace_size, stream); });
}

}  // namespace detail
}  // namespace op
