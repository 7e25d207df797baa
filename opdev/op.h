// A level-0 op: its entry in the registry, and the checks and dispatch that every op shares.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string_view>

#include "opdev/data_type.h"
#include "opdev/scalar.h"
#include "opdev/tensor.h"

namespace opzero {
struct RegistryEntry;
}

namespace op {

// One named argument of a call. It refers to its value, so it lives only as long as the call.
struct Argument {
  enum class Kind : uint8_t {
    kData,         // A tensor whose dtype must be one of the op's.
    kTensor,       // Any other tensor.
    kOptional,     // A tensor or null.
    kDestination,  // A tensor that the op writes.
    kArray,
    kOptionalArray,
    kInteger,
    kScalar,
    kText,
  };

  Argument(const char* name, const aclTensor* tensor, Kind kind = Kind::kData)
      : name(name), kind(kind), tensor(tensor) {}
  Argument(const char* name, const aclIntArray* array, Kind kind = Kind::kArray)
      : name(name), kind(kind), array(array) {}
  Argument(const char* name, std::integral auto integer)
      : name(name), kind(Kind::kInteger), integer(integer) {}
  template <std::integral T>
  Argument(const char* name, const Named<T>& integer) : Argument(name, integer.value) {}
  Argument(const char* name, DataType dtype) : Argument(name, static_cast<int>(dtype)) {}
  Argument(const char* name, const Scalar& scalar)
      : name(name), kind(Kind::kScalar), scalar(&scalar) {}
  Argument(const char* name, const std::string& text)
      : name(name), kind(Kind::kText), text(&text) {}

  bool is_tensor() const { return kind <= Kind::kDestination; }

  const char* name;
  Kind kind;
  union {
    const aclTensor* tensor;
    const aclIntArray* array;
    int64_t integer;
    const Scalar* scalar;
    const std::string* text;
  };
};

// The tensors that an op returns. All are null if it failed.
struct Results {
  Results(const aclTensor* first = nullptr, const aclTensor* second = nullptr,
          const aclTensor* third = nullptr, const aclTensor* fourth = nullptr)
      : tensors{first, second, third, fourth} {}
  operator const aclTensor*() const { return tensors[0]; }

  std::array<const aclTensor*, 4> tensors;
};

struct OpTraits {
  // Its result is a view or a destination, so no registered kernel can stand in for it.
  bool aliases = false;
  bool takes_blocked = false;
  // Its lowering only allocates the results; a kernel registered under its name computes them.
  bool needs_kernel = false;
  // With needs_kernel: the first result starts as a copy of the first tensor, which the kernel
  // updates in place and does not get as an input.
  bool updates_first = false;
};

class Op {
 public:
  // Registers the op. Ops of one name share their kernels.
  Op(std::string_view name, DataTypeSet dtypes, OpTraits traits = {});

  // Runs one call: passes through on the legacy flavor; otherwise checks the arguments, calls
  // `lower`, and lets a registered kernel take its place. `lower` applies the op's own rule, and
  // builds the results from other ops. There, a failure is an op::Error rather than a null.
  template <typename Lower>
  Results Record(aclOpExecutor* executor, std::initializer_list<Argument> arguments,
                 const Lower& lower) const {
    return Record(executor, std::span(arguments.begin(), arguments.size()), std::cref(lower));
  }
  Results Record(aclOpExecutor* executor, std::span<const Argument> arguments,
                 const std::function<Results()>& lower) const;

  // Whether this flavor has registered a pass-through, which a call in this executor would get.
  bool PassesThrough(aclOpExecutor* executor = nullptr) const;
  std::string_view name() const;

 private:
  void Check(const aclOpExecutor* executor, std::span<const Argument> arguments) const;

  const opzero::RegistryEntry* entry_;
  DataTypeSet dtypes_;
  OpTraits traits_;
};

}  // namespace op
