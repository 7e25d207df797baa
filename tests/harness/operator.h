// Any two-phase operator and its arguments, in a form that one untemplated runner can take.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "aclnn/aclnn_base.h"
#include "tests/harness/tensor.h"

namespace harness {

using TensorList = std::vector<Tensor>;
using Flags = std::vector<bool>;

// An array stands for a dense input, Dims for an aclIntArray, Flags for an aclBoolArray, nullptr
// for any null pointer, and a number for an aclScalar or for itself, whichever the parameter is.
class Argument {
 public:
  using Content =
      std::variant<std::nullptr_t, Tensor, TensorList, ref::Dims, ref::Value, Flags, std::string>;

  Argument(std::nullptr_t);
  Argument(const Tensor& tensor);
  Argument(const ref::Array& values);
  Argument(const TensorList& tensors);
  Argument(const ref::Dims& values);
  Argument(const ref::Value& value);
  Argument(const Flags& flags);
  Argument(const char* text);
  Argument(aclDataType dtype) : Argument(ref::Value(static_cast<int>(dtype))) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Argument(Number value) : Argument(ref::Value(value)) {}
  Argument(const Argument& other);
  Argument& operator=(const Argument& other);
  ~Argument();

  const Content& content() const { return *content_; }
  // The tensor, or the members of the list.
  std::span<const Tensor> tensors() const;

 private:
  std::shared_ptr<const Content> content_;
};

using Arguments = std::vector<Argument>;

// An argument as the C function takes it. All null for a null argument.
struct Handle {
  aclTensor* tensor = nullptr;
  aclTensorList* list = nullptr;
  aclIntArray* ints = nullptr;
  aclScalar* scalar = nullptr;
  aclScalarList* scalars = nullptr;
  aclBoolArray* flags = nullptr;
  char* text = nullptr;  // The Argument's own.
  ref::Real number = 0;

  template <typename Parameter>
  Parameter As() const {
    if constexpr (std::is_pointer_v<Parameter>) {
      using Pointer = std::remove_const_t<std::remove_pointer_t<Parameter>>*;
      return std::get<Pointer>(std::tuple(tensor, list, ints, scalar, scalars, flags, text));
    } else if constexpr (std::is_enum_v<Parameter>) {
      return static_cast<Parameter>(static_cast<int>(number));
    } else {
      return static_cast<Parameter>(number);
    }
  }
};

struct Operator {
  std::string name;
  std::function<aclnnStatus(std::span<const Handle>, uint64_t* workspace_size, aclOpExecutor**)>
      plan;
  aclnnStatus (*launch)(void* workspace, uint64_t workspace_size, aclOpExecutor*, aclrtStream);
};

// Throws unless they are equal.
void CheckArgumentCount(size_t given, size_t wanted);

template <typename... Parameters>
Operator MakeOperator(const char* name, aclnnStatus (*plan)(Parameters...),
                      decltype(Operator::launch) launch) {
  constexpr size_t kCount = sizeof...(Parameters) - 2;
  const auto unpack = [plan](std::span<const Handle> handles, uint64_t* workspace_size,
                             aclOpExecutor** executor) {
    CheckArgumentCount(handles.size(), kCount);
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return plan(handles[kIndex].As<std::tuple_element_t<kIndex, std::tuple<Parameters...>>>()...,
                  workspace_size, executor);
    }(std::make_index_sequence<kCount>());
  };
  return {name, unpack, launch};
}

// "aclnnAdd(float32[2] strides [1], ...)".
std::string Describe(const Operator& op, const Arguments& arguments);

}  // namespace harness

// OP(aclnnAdd) is the operator whose phases are aclnnAddGetWorkspaceSize and aclnnAdd.
#define OP(name) ::harness::MakeOperator(#name, name##GetWorkspaceSize, name)
