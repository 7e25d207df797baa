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
  PassThrough default_pass_through = nullptr;

  RegistryEntry& Entry(std::string_view name) {
    const auto [position, added] = entries.try_emplace(std::string(name));
    if (added) {
      position->second.name = name;
      position->second.pass_through = default_pass_through;
    }
    return position->second;
  }
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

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

bool RegisterPassThrough(std::string_view op, PassThrough pass_through) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  registry.Entry(op).pass_through = pass_through;
  return true;
}

bool RegisterDefaultPassThrough(PassThrough pass_through) {
  Registry& registry = TheRegistry();
  const auto lock = LockProcessTables();
  registry.default_pass_through = pass_through;
  for (auto& [name, entry] : registry.entries) {
    if (entry.pass_through == nullptr) entry.pass_through = pass_through;
  }
  return true;
}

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
