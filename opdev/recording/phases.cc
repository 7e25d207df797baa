// The two C functions of every operator, as far as the checks of each argument's kind.
#include "opdev/recording/phases.h"

#include "opdev/process/last_error.h"
#include "opdev/recording/forms.h"
#include "opdev/recording/recorder.h"

namespace op {
namespace {

// l0op::Assign stores float32 at any address, so the checks see an aligned one.
void CheckUnaligned(opzero::Descriptor tensor, const char* name) {
  if (tensor.dtype() == DataType::kFloat32 && !opzero::IsAligned(tensor.base, tensor.dtype())) {
    tensor.Init(tensor.shape().data(), tensor.rank(), ACL_FLOAT, tensor.strides().data(),
                tensor.offset(), tensor.given_format, tensor.storage_shape().data(),
                tensor.storage_shape().size(),
                tensor.base - reinterpret_cast<uintptr_t>(tensor.base) % sizeof(float));
  }
  tensor.CheckWritable(name);
}

[[gnu::always_inline]] inline void CheckTensor(ParameterKind kind, const aclTensor* handle,
                                               const char* name) {
  const opzero::Descriptor& tensor = opzero::DescriptorOf(handle);
  if (kind == ParameterKind::kUnalignedOutput) return CheckUnaligned(tensor, name);
  if (InfoOf(kind).is_read()) tensor.CheckUsable(name);
  // Whether an OptionalInOut is written depends on the other arguments.
  if (InfoOf(kind).is_written() && kind != ParameterKind::kOptionalInOut) {
    tensor.CheckWritable(name);
  }
}

// A client that does not check its descriptors passes on the null of one that could not be made.
template <typename... Name>
[[noreturn, gnu::cold]] void FailForNull(const Name&... name) {
  const std::string_view earlier = opzero::LastErrorMessage();
  if (!earlier.starts_with("aclCreate")) Fail(name..., " is null");
  Fail(name..., " is null, after a failure of ", earlier);
}

template <typename Members>
void CheckMembers(const Parameter& parameter, const Members& members) {
  for (size_t i = 0; i < members.size(); ++i) {
    if (members[i] == nullptr) FailForNull(parameter.name, "[", i, "]");
    if constexpr (std::is_same_v<Members, decltype(aclTensorList::values)>) {
      try {
        CheckTensor(parameter.kind, members[i], "");
      } catch (const Error& error) {
        FailWith(error.status(), parameter.name, "[", i, "]", error.what());
      }
    }
  }
}

// torch_npu passes null for a string that is None.
bool MayBeNullText(const Parameter& parameter) {
  return parameter.kind == ParameterKind::kText && parameter.python_default != nullptr &&
         std::string_view(parameter.python_default) == "''";
}

void CheckArguments(const OperatorInfo& info, std::span<void* const> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = info.parameters[i];
    const KindInfo& kind = parameter.info();
    if (kind.holds == Holds::kValue) continue;
    const void* pointer = *static_cast<const void* const*>(arguments[i]);
    if (pointer == nullptr && kind.holds == Holds::kTensorList &&
        parameter.python_default != nullptr) {
      // torch_npu passes null for a list with no member.
      static const aclTensorList* const empty = new aclTensorList();
      *static_cast<const aclTensorList**>(arguments[i]) = empty;
    } else if (pointer == nullptr && MayBeNullText(parameter)) {
      *static_cast<const char**>(arguments[i]) = "";
    } else if (pointer == nullptr) {
      if (!kind.is_optional) FailForNull(parameter.name);
    } else if (kind.holds == Holds::kTensor) {
      const auto* tensor = static_cast<const aclTensor*>(pointer);
      if (parameter.takes_packed && opzero::DescriptorOf(tensor).packed != nullptr) continue;
      CheckTensor(parameter.kind, tensor, parameter.name);
    } else if (kind.holds == Holds::kTensorList) {
      CheckMembers(parameter, static_cast<const aclTensorList*>(pointer)->values);
    } else if (kind.holds == Holds::kScalarList) {
      CheckMembers(parameter, static_cast<const aclScalarList*>(pointer)->values);
    }
  }
}

const Op kCallOperator("CallOperator", kAllTypes, {.aliases = true});

void RecordNested(const OperatorInfo& info, std::span<void* const> arguments,
                  const std::function<void(aclOpExecutor*)>& body, aclOpExecutor* executor) {
  if (kCallOperator.PassesThrough(executor)) return;
  Require(executor != nullptr, "executor is null");
  try {
    CheckArguments(info, arguments);
    body(executor);
  } catch (...) {
    opzero::Recorder::Of(executor).NoteError(opzero::CurrentError(info.name));
    throw;
  }
}

}  // namespace

namespace detail {

uint64_t nested_call = 0;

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
    CheckArguments(info, arguments);
    opzero::phases->Plan(info, arguments, body, *workspace_size, *executor);
  });
}

aclnnStatus RunPhase1(const OperatorInfo& info, std::span<void* const> arguments,
                      uint64_t* workspace_size, aclOpExecutor** executor) noexcept {
  const auto body = [&](aclOpExecutor* recorder) { opzero::RunBody(info, arguments, recorder); };
  return RunPhase1(info, arguments, std::cref(body), workspace_size, executor);
}

aclnnStatus RunPhase2(const char* name, void* workspace, uint64_t workspace_size,
                      aclOpExecutor* executor, aclrtStream stream) noexcept {
  return opzero::Guard(
      name, [&] { opzero::phases->Launch(workspace, workspace_size, executor, stream); });
}

}  // namespace detail
}  // namespace op
