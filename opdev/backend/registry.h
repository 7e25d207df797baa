// Every op by name, with what each flavor has registered for it. Entries are never removed, so
// calls read them without a lock.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opdev/backend/backend.h"
#include "opdev/op.h"

namespace opzero {

struct RegisteredKernel {
  int32_t number;  // How a graph refers to it.
  std::string op;
  std::string flavor;
  std::unique_ptr<const KernelFamily> family;
  const RegisteredKernel* older;
};

// What a flavor that computes nothing runs in place of an op.
using PassThrough = op::Results (*)(std::span<const op::Argument> arguments);

struct RegistryEntry {
  std::string name;
  // From the op's first declaration; nothing if so far only kernels have named it.
  std::optional<op::DataTypeSet> dtypes;
  op::OpTraits traits;
  std::atomic<const RegisteredKernel*> newest_kernel = nullptr;
  std::atomic<PassThrough> pass_through = nullptr;
};

const RegistryEntry& DeclareOp(std::string_view name, op::DataTypeSet dtypes, op::OpTraits traits);

// The Register functions return true, to initialise a constant at namespace scope.
bool RegisterKernelFamily(std::string_view op, std::string_view flavor,
                          std::unique_ptr<const KernelFamily> family);
const RegisteredKernel& KernelByNumber(int32_t number);
int32_t RegisteredKernelCount();

bool RegisterPassThrough(std::string_view op, PassThrough pass_through);
// For each op that has none of its own, whenever it is declared.
bool RegisterDefaultPassThrough(PassThrough pass_through);

// The declared ops, by name.
std::vector<const RegistryEntry*> DeclaredOps();

}  // namespace opzero
