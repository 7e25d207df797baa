// The operator table. One definition gives an operator's signature, its rule and its body; the
// framework adds both C functions, the checks of each argument, planning and the executor's life.
//
//   OPZ_OPERATOR(aclnnMul, "aclnn_mul.h", "torch.mul", (Input, x), (Input, y), (Output, out)) {
//     const auto [a, b] = l0op::Promoted(out, executor, x, y);
//     l0op::Assign(l0op::Mul(a, b, executor), out, executor);
//   }
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "opdev/error.h"
#include "opdev/scalar.h"
#include "opdev/tensor.h"

// X(kind, its C type). An Optional one may be null; an InOut one is read and written. A ConstOutput
// is an Output but for its spelling, and an UnalignedOutput an optional one at any address.
#define OPZ_PARAMETER_KINDS(X)            \
  X(Input, const aclTensor*)              \
  X(OptionalInput, const aclTensor*)      \
  X(Output, aclTensor*)                   \
  X(OptionalOutput, aclTensor*)           \
  X(ConstOutput, const aclTensor*)        \
  X(UnalignedOutput, aclTensor*)          \
  X(OptionalInOut, aclTensor*)            \
  X(InOut, aclTensor*)                    \
  X(InputList, const aclTensorList*)      \
  X(Scalar, const aclScalar*)             \
  X(OptionalScalar, const aclScalar*)     \
  X(IntArray, const aclIntArray*)         \
  X(OptionalIntArray, const aclIntArray*) \
  X(FloatArray, const aclFloatArray*)     \
  X(BoolArray, const aclBoolArray*)       \
  X(Text, const char*)                    \
  X(Type, aclDataType)                    \
  X(Bool, bool)                           \
  X(Int8, int8_t)                         \
  X(Int32, int)                           \
  X(Int, int64_t)                         \
  X(Float, float)                         \
  X(Double, double)

namespace op {

enum class ParameterKind : uint8_t {
#define OPZ_ENUMERATOR(kind, type) k##kind,
  OPZ_PARAMETER_KINDS(OPZ_ENUMERATOR)
#undef OPZ_ENUMERATOR
};

namespace c_type {
#define OPZ_ALIAS(kind, type) using kind = type;  // NOLINT(bugprone-macro-parentheses)
OPZ_PARAMETER_KINDS(OPZ_ALIAS)
#undef OPZ_ALIAS
}  // namespace c_type

struct Parameter {
  constexpr bool is_tensor() const { return kind <= ParameterKind::kInOut; }
  constexpr bool is_written() const { return is_tensor() && kind >= ParameterKind::kOutput; }
  // Whether it is a tensor, or a list of them, whose elements the operator reads.
  constexpr bool is_read() const {
    using enum ParameterKind;
    return kind < kOutput || (kind >= kOptionalInOut && kind <= kInputList);
  }
  constexpr bool is_optional() const {
    using enum ParameterKind;
    return kind == kOptionalInput || kind == kOptionalOutput || kind == kUnalignedOutput ||
           kind == kOptionalInOut || kind == kOptionalScalar || kind == kOptionalIntArray;
  }

  ParameterKind kind;
  const char* name;
};

struct OperatorInfo {
  const char* name;
  const char* header;
  const char* meaning;
  std::span<const Parameter> parameters;
  bool stateless;
};

// Every operator that is linked in, by name.
std::vector<const OperatorInfo*> Operators();

// An argument as a body sees it: it converts to its value, and knows its name for messages.
template <typename T>
struct Named {
  Named(T value, const char* name) : value(value), name(name) {}
  template <typename U>
    requires std::is_convertible_v<U, T>
  Named(const Named<U>& other) : value(other.value), name(other.name) {}

  operator T() const { return value; }
  T operator->() const { return value; }
  const auto& operator*() const { return *value; }

  T value;
  const char* name;
};

using NamedTensor = Named<const aclTensor*>;

namespace detail {

bool RegisterOperator(const OperatorInfo& info);

// `arguments` holds the address of each argument, which the framework may replace by an equal one.
aclnnStatus RunPhase1(const OperatorInfo& info, std::span<void* const> arguments,
                      const std::function<void(aclOpExecutor*)>& body, uint64_t* workspace_size,
                      aclOpExecutor** executor) noexcept;
aclnnStatus RunPhase2(const char* name, void* workspace, uint64_t workspace_size,
                      aclOpExecutor* executor, aclrtStream stream) noexcept;

// What CallOperator passes as a workspace size, to say that the executor is given.
extern uint64_t nested_call;

}  // namespace detail

// Records another operator, given by its phase-1 function, into this executor, where it fuses like
// any level-0 call. Its outputs may be temporaries. A failure fails the calling operator.
template <typename Phase1, typename... Arguments>
void CallOperator(aclOpExecutor* executor, Phase1* phase1, const Arguments&... arguments) {
  phase1(arguments..., &detail::nested_call, &executor);
}

}  // namespace op

// (name, header, meaning, (kind, parameter)...) and then the body, which runs in every phase 1.
#define OPZ_OPERATOR(...) OPZ_DEFINE_OPERATOR(false, __VA_ARGS__)
// The same, for a body that depends on nothing but its arguments. A call with the arguments of a
// recent one, at any addresses, then skips it.
#define OPZ_STATELESS_OPERATOR(...) OPZ_DEFINE_OPERATOR(true, __VA_ARGS__)

#define OPZ_DEFINE_OPERATOR(stateless, name, header, meaning, ...)                                \
  static void name##Body(OPZ_EACH(OPZ_NAMED_PARAMETER, __VA_ARGS__) aclOpExecutor* executor);     \
  static constexpr ::op::Parameter k##name##Parameters[] = {OPZ_EACH(OPZ_ENTRY, __VA_ARGS__)};    \
  static constexpr ::op::OperatorInfo k##name##Info = {#name, header, meaning,                    \
                                                       k##name##Parameters, stateless};           \
  [[maybe_unused]] static const bool k##name##Registered =                                        \
      ::op::detail::RegisterOperator(k##name##Info);                                              \
  extern "C" aclnnStatus name##GetWorkspaceSize(                                                  \
      OPZ_EACH(OPZ_C_PARAMETER, __VA_ARGS__) uint64_t* workspaceSize, aclOpExecutor** executor) { \
    void* const opz_arguments[] = {OPZ_EACH(OPZ_ADDRESS, __VA_ARGS__)};                           \
    const auto opz_body = [&](aclOpExecutor* opz_recorder) {                                      \
      name##Body(OPZ_EACH(OPZ_NAMED_ARGUMENT, __VA_ARGS__) opz_recorder);                         \
    };                                                                                            \
    return ::op::detail::RunPhase1(k##name##Info, opz_arguments, std::cref(opz_body),             \
                                   workspaceSize, executor);                                      \
  }                                                                                               \
  extern "C" aclnnStatus name(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,   \
                              aclrtStream stream) {                                               \
    return ::op::detail::RunPhase2(#name, workspace, workspaceSize, executor, stream);            \
  }                                                                                               \
  static void name##Body(OPZ_EACH(OPZ_NAMED_PARAMETER, __VA_ARGS__)                               \
                             [[maybe_unused]] aclOpExecutor* executor)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define OPZ_NAMED_PARAMETER(kind, name) [[maybe_unused]] const ::op::Named<::op::c_type::kind> name,
#define OPZ_C_PARAMETER(kind, name) ::op::c_type::kind name,
#define OPZ_ENTRY(kind, name) {::op::ParameterKind::k##kind, #name},
#define OPZ_ADDRESS(kind, name) static_cast<void*>(&name),
#define OPZ_NAMED_ARGUMENT(kind, name) {name, #name},

// Applies a macro to each of up to 64 parenthesised pairs.
#define OPZ_EACH(macro, ...) OPZ_SCAN(OPZ_SCAN(OPZ_SCAN(OPZ_SCAN(OPZ_STEP(macro, __VA_ARGS__)))))
#define OPZ_STEP(macro, pair, ...) macro pair __VA_OPT__(OPZ_AGAIN OPZ_PARENS(macro, __VA_ARGS__))
#define OPZ_AGAIN() OPZ_STEP
#define OPZ_PARENS ()
#define OPZ_SCAN(...) OPZ_SCAN4(OPZ_SCAN4(OPZ_SCAN4(OPZ_SCAN4(__VA_ARGS__))))
#define OPZ_SCAN4(...) OPZ_SCAN1(OPZ_SCAN1(OPZ_SCAN1(__VA_ARGS__)))
#define OPZ_SCAN1(...) __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)
