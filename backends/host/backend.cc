#include "opdev/backend/backend.h"

#include <cstring>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "backends/host/fused/interpreted_kernel.h"
#include "backends/host/fused/tabulated_kernel.h"
#include "backends/host/threads.h"

namespace opzero {
namespace {

class Upload final : public BoundKernel {
 public:
  explicit Upload(int64_t bytes) : bytes_(bytes) {}

  void Run(const KernelArguments& arguments) const override {
    if (bytes_ != 0) std::memcpy(arguments.addresses[0], arguments.scalars.data(), bytes_);
  }

 private:
  int64_t bytes_;
};

class HostBackend final : public Backend {
 public:
  std::string_view name() const override { return "host"; }

  uint64_t BindingContext() const override { return host::ThreadCount(); }

  std::string Refusal(const Program& program) const override {
    // This bounds each thread's scratch memory, at a few megabytes.
    constexpr int32_t kMostRegisterBytes = 2048;
    const int32_t bytes =
        host::MakeSchedule(host::MergeInstructions(program), program.reduce_passes,
                           host::Tier::kInterpreted, /*keep=*/false)
            .register_bytes;
    if (bytes <= kMostRegisterBytes) return {};
    return absl::StrCat("its registers take ", bytes, " bytes per element, and the limit is ",
                        kMostRegisterBytes);
  }

  std::unique_ptr<FusedKernel> Compile(const Program& program) const override {
    if (auto tabulated = host::CompileTabulated(program)) return tabulated;
    return std::make_unique<host::InterpretedKernel>(program);
  }

  std::unique_ptr<BoundKernel> BindUpload(int64_t bytes) const override {
    return std::make_unique<Upload>(bytes);
  }
};

}  // namespace

const Backend& ActiveBackend() {
  // Never destroyed, so that it outlasts every static object that might call it.
  static const auto* const backend = new HostBackend;
  return *backend;
}

const char* FlavorName() { return "host"; }

}  // namespace opzero
