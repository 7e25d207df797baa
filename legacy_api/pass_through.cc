// What the legacy flavor registers: each op returns one of its arguments, and nothing is launched.
#include <mutex>

#include "opdev/backend/backend.h"
#include "opdev/backend/registry.h"
#include "opdev/error.h"
#include "opdev/process/log.h"

namespace opzero {
namespace {

template <int kNumber>
op::Results ReturnTensor(std::span<const op::Argument> arguments) {
  int number = 0;
  for (const op::Argument& argument : arguments) {
    if (argument.is_tensor() && number++ == kNumber) {
      return {argument.tensor, argument.tensor, argument.tensor, argument.tensor};
    }
  }
  return {};
}

[[maybe_unused]] const bool kFirstTensor = RegisterDefaultPassThrough(ReturnTensor<0>);
[[maybe_unused]] const bool kFillReturnsValue = RegisterPassThrough("Fill", ReturnTensor<1>);

class LegacyBackend final : public Backend {
 public:
  std::string_view name() const override { return "legacy"; }
  bool computes() const override { return false; }

  uint64_t BindingContext() const override {
    static std::once_flag warned;
    std::call_once(warned,
                   [] { Log().warn("the legacy flavor computes nothing and writes no output"); });
    return 0;
  }

  std::string Refusal(const Program& /*program*/) const override { return kNoKernels; }
  std::unique_ptr<FusedKernel> Compile(const Program& /*program*/) const override {
    op::FailWith(ACL_ERROR_OP_NOT_FOUND, kNoKernels);
  }
  std::unique_ptr<BoundKernel> BindUpload(int64_t /*bytes*/) const override {
    op::FailWith(ACL_ERROR_OP_NOT_FOUND, kNoKernels);
  }

 private:
  static constexpr const char* kNoKernels = "the legacy flavor has no kernels";
};

}  // namespace

const Backend& ActiveBackend() {
  static const LegacyBackend* const kBackend = new LegacyBackend;
  return *kBackend;
}

const char* FlavorName() { return "legacy"; }

}  // namespace opzero
