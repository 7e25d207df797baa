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

struct RegistryEntry {
  std::string name;
  // From the op's first declaration; nothing if so far only kernels have named it.
  std::optional<op::DataTypeSet> dtypes;
  op::OpTraits traits;
  std::atomic<const RegisteredKernel*> newest_kernel = nullptr;
  // Where ops pass through: which of its tensor arguments it returns.
  std::atomic<int> returned_tensor = 0;
};

const RegistryEntry& DeclareOp(std::string_view name, op::DataTypeSet dtypes, op::OpTraits traits);

// The Register functions return true, to initialise a constant at namespace scope.
bool RegisterKernelFamily(std::string_view op, std::string_view flavor,
                          std::unique_ptr<const KernelFamily> family);
const RegisteredKernel& KernelByNumber(int32_t number);
int32_t RegisteredKernelCount();

// Makes every op return its first tensor argument and do nothing else.
bool RegisterPassThroughForAll();
// Makes one op return another of its tensor arguments there.
bool RegisterPassThrough(std::string_view op, int returned_tensor);
bool OpsPassThrough();

// The declared ops, by name.
std::vector<const RegistryEntry*> DeclaredOps();

}  // namespace opzero
