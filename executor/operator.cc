// The part of every operator that the framework supplies: see opdev/operator.h.
#include "opdev/operator.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "executor/executor.h"
#include "opdev/process/last_error.h"
#include "opdev/process/process_lock.h"
#include "opdev/process/profiler.h"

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

void CheckArgument(const Parameter& parameter, void* argument) {
  const bool is_pointer = parameter.kind <= kText;
  if (!is_pointer) return;
  if (PointerAt<const void>(argument) == nullptr) {
    Require(parameter.is_optional(), parameter.name, " is null");
  } else if (parameter.kind == kUnalignedOutput) {
    // l0op::Assign stores float32 at any address, so the checks see an aligned one.
    opzero::Descriptor tensor = opzero::DescriptorOf(PointerAt<const aclTensor>(argument));
    if (tensor.dtype() == DataType::kFloat32 && !opzero::IsAligned(tensor.base, tensor.dtype())) {
      tensor.Init(tensor.shape().data(), tensor.rank(), ACL_FLOAT, tensor.strides().data(),
                  tensor.offset(), tensor.given_format, tensor.storage_shape().data(),
                  tensor.storage_shape().size(),
                  tensor.base - reinterpret_cast<uintptr_t>(tensor.base) % sizeof(float));
    }
    tensor.CheckWritable(parameter.name);
  } else if (parameter.is_tensor()) {
    const opzero::Descriptor& tensor = opzero::DescriptorOf(PointerAt<const aclTensor>(argument));
    if (parameter.is_read()) tensor.CheckUsable(parameter.name);
    // Whether an OptionalInOut is written depends on the other arguments.
    if (parameter.is_written() && parameter.kind != kOptionalInOut) {
      tensor.CheckWritable(parameter.name);
    }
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

// Virtual outputs with no shape yet, each with its stand-in.
using AwaitingShapes = std::vector<std::pair<const aclTensor*, const aclTensor*>>;

// Numbers the tensors for the address setters. A descriptor that is passed twice is recorded as
// two, so that each can be rebound alone.
void NoteTensors(const OperatorInfo& info, std::span<void* const> arguments, Executor& executor,
                 AwaitingShapes& awaiting) {
  int32_t position = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = info.parameters[i];
    const ParameterKind kind = parameter.kind;
    if (kind > kInputList) continue;
    const auto note = [&](const aclTensor* given, size_t member) {
      Require(given == nullptr || opzero::DescriptorOf(given).owner == nullptr, parameter.name,
              " belongs to an executor; op::CallOperator calls one operator inside another");
      const uint64_t serial = opzero::SerialOf(given);
      const bool repeated =
          given != nullptr &&
          std::ranges::count(executor.arguments(), serial, &Executor::TensorArgument::serial) > 0;
      const bool is_virtual = given != nullptr && opzero::DescriptorOf(given).virtual_id != 0;
      const aclTensor* recorded = given;
      if (is_virtual) {
        recorded = executor.StandInFor(opzero::DescriptorOf(given), parameter.is_read(),
                                       parameter.is_written());
      } else if (repeated) {
        recorded = executor.Duplicate(given);
      }
      executor.AddArgument({.serial = serial,
                            .recorded = recorded,
                            .member = member,
                            .position = position,
                            .dtype = given == nullptr ? DataType::kUndefined : given->dtype(),
                            .is_member = kind == kInputList,
                            .is_input = parameter.is_read(),
                            .is_output = parameter.is_written(),
                            .is_virtual = is_virtual,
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
      const aclTensor* given = std::exchange(tensor, note(tensor, 0));
      if (given != nullptr && opzero::DescriptorOf(given).awaits_shape) {
        awaiting.emplace_back(given, tensor);
      }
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
  opzero::RecentCall* recent = info.stateless && executor.virtual_tensors().empty()
                                   ? &opzero::EntryForCall(info, arguments, executor.call_key())
                                   : nullptr;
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
    AwaitingShapes awaiting;
    NoteTensors(info, arguments, *owner, awaiting);
    span.set_cache(NameOf(RecordAndPlan(info, arguments, body, *owner)));
    for (const auto& [given, stand_in] : awaiting) {
      const_cast<opzero::Descriptor&>(opzero::DescriptorOf(given))
          .InitVirtual(stand_in->shape(), stand_in->dtype());
    }
    *workspace_size = owner->awaits_merge() ? 0 : owner->plan().workspace_size();
    *executor = Executor::HandOver(std::move(owner));
  });
}

aclnnStatus RunPhase2(const char* name, void* workspace, uint64_t workspace_size,
                      aclOpExecutor* executor, aclrtStream stream) noexcept {
  return opzero::Guard(name,
                       [&] { Executor::Of(executor).Launch(workspace, workspace_size, stream); });
}

}  // namespace detail
}  // namespace op
