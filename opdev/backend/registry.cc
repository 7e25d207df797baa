#include "opdev/backend/registry.h"

#include <deque>
#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "opdev/process/process_lock.h"

namespace opzero {
namespace {

struct Registry {
  std::map<std::string, RegistryEntry, std::less<>> entries;
  std::deque<RegisteredKernel> kernels;

  RegistryEntry& Entry(std::string_view name) {
    const auto [position, added] = entries.try_emplace(std::string(name));
    if (added) position->second.name = name;
    return position->second;
  }
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

std::atomic<bool> ops_pass_through = false;
std::atomic<int32_t> kernel_count = 0;

class BoundUserKernel final : public BoundKernel {
 public:
  BoundUserKernel(const op::Kernel& kernel, op::KernelCall call)
      : kernel_(kernel), call_(std::move(call)), workspace_size_(kernel.workspace(call_)) {}

  uint64_t workspace_size() const override { return workspace_size_; }
  void Run(const KernelArguments& arguments) const override { kernel_.run(call_, arguments); }

 private:
  const op::Kernel& kernel_;
  op::KernelCall call_;
  uint64_t workspace_size_;
};

class UserKernel final : public KernelFamily {
 public:
  explicit UserKernel(op::Kernel kernel) : kernel_(std::move(kernel)) {}

  std::string Refusal(const op::KernelCall& call) const override {
    return kernel_.run ? kernel_.supports(call) : "the kernel has no run function";
  }
  bool takes_strides() const override { return kernel_.takes_strides; }
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<BoundUserKernel>(kernel_, call);
  }

 private:
  op::Kernel kernel_;
};

}  // namespace

const RegistryEntry& DeclareOp(std::string_view name, op::DataTypeSet dtypes, op::OpTraits traits) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  RegistryEntry& entry = registry.Entry(name);
  if (!entry.dtypes) {
    entry.dtypes = dtypes;
    entry.traits = traits;
  }
  return entry;
}

bool RegisterKernelFamily(std::string_view op, std::string_view flavor,
                          std::unique_ptr<const KernelFamily> family) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  RegistryEntry& entry = registry.Entry(op);
  entry.newest_kernel = &registry.kernels.emplace_back(
      static_cast<int32_t>(registry.kernels.size()), std::string(op), std::string(flavor),
      std::move(family), entry.newest_kernel.load());
  ++kernel_count;
  return true;
}

int32_t RegisteredKernelCount() { return kernel_count; }

const RegisteredKernel& KernelByNumber(int32_t number) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  return registry.kernels[number];
}

bool RegisterPassThroughForAll() { return ops_pass_through = true; }

bool RegisterPassThrough(std::string_view op, int returned_tensor) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  registry.Entry(op).returned_tensor = returned_tensor;
  return true;
}

bool OpsPassThrough() { return ops_pass_through.load(std::memory_order_relaxed); }

std::vector<const RegistryEntry*> DeclaredOps() {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  std::vector<const RegistryEntry*> declared;
  for (const auto& [name, entry] : registry.entries) {
    if (entry.dtypes) declared.push_back(&entry);
  }
  return declared;
}

}  // namespace opzero

bool op::RegisterKernel(std::string_view op, std::string_view flavor, Kernel kernel) {
  return opzero::RegisterKernelFamily(op, flavor,
                                      std::make_unique<opzero::UserKernel>(std::move(kernel)));
}
