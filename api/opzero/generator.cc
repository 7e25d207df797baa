// Each device's own random generator.
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "api/acl/arguments.h"
#include "level0/philox/philox.h"
#include "opdev/backend/registry.h"
#include "opdev/process/last_error.h"
#include "opdev/process/process_lock.h"
#include "opzero/runtime.h"
#include "runtime/devices.h"
#include "runtime/queues.h"

namespace opzero::runtime {
namespace {

constexpr op::DataType kFloat = op::DataType::kFloat32;

struct Generator {
  uint64_t seed = 0;
  uint64_t position = 0;
};

// Under the process lock.
constinit std::array<Generator, kMaxDevices> generators{};

// Returns the generator as it was.
Generator Advance(int device, uint64_t count) {
  const auto lock = LockProcessTables();
  Generator& generator = generators[device];
  return {generator.seed, std::exchange(generator.position, generator.position + count)};
}

std::unique_ptr<BoundKernel> BindUniform(int device, int64_t count) {
  // A kernel is bound for the thread's device, which need not be the stream's.
  const absl::Cleanup restore = [own = std::exchange(thread_device, device)] {
    thread_device = own;
  };
  const op::KernelCall call = {.outputs = {{kFloat, {count}, {1}}},
                               .attributes = {static_cast<int>(element::Distribution::kUniform)}};
  // The family's own kernel is the oldest; one registered over it would expect an input.
  const RegisteredKernel* own = nullptr;
  const RegistryEntry& entry =
      DeclareOp(RandomCall::kName, op::kFloatTypes, {.needs_kernel = true});
  for (const auto* kernel = entry.newest_kernel.load(); kernel != nullptr; kernel = kernel->older) {
    if (kernel->flavor == ActiveBackend().name()) own = kernel;
  }
  if (own == nullptr)
    op::FailWith(ACL_ERROR_OP_NOT_FOUND, "flavor ", FlavorName(), " has no kernel");
  return own->family->Bind(call);
}

// A launch outside any plan, since the caller gives no workspace.
class Drawing final : public Work {
 public:
  Drawing(std::shared_ptr<const BoundKernel> kernel, void* out, const element::Draw& draw)
      : kernel_(std::move(kernel)), out_(out) {
    std::memcpy(static_cast<void*>(scalars_.data()), &draw, sizeof draw);
  }

  void Run(void* native_stream, uint32_t* fault) const override {
    kernel_->Run({{{&out_, 1}, nullptr, native_stream, fault}, scalars_});
  }
  std::unique_ptr<const Work> Keep() const override { return std::make_unique<Drawing>(*this); }
  std::vector<const void*> Addresses() const override { return {out_}; }

 private:
  std::shared_ptr<const BoundKernel> kernel_;
  void* out_;
  std::array<op::ScalarBits, (sizeof(element::Draw) - 1) / sizeof(op::ScalarBits) + 1> scalars_;
};

}  // namespace

extern "C" {

aclError opzSetSeed(uint64_t seed) {
  return Guard(__func__, [&] {
    const int device = UseDevice();
    const auto lock = LockProcessTables();
    generators[device] = {.seed = seed};
  });
}

aclError opzRandomUniform(float* device, size_t count, aclrtStream stream) {
  return Guard(__func__, [&] {
    Queue& queue = QueueOf(stream);
    if (count == 0) return;
    RequireNotNull(device, "device");
    op::Require(reinterpret_cast<uintptr_t>(device) % sizeof(float) == 0, "device is ", device,
                ", which is not aligned for a float");
    op::Require(count <= PTRDIFF_MAX / sizeof(float), "count is ", count,
                ", more than there are addresses for");
    if (!ActiveBackend().computes()) return;
    std::unique_ptr<BoundKernel> kernel = BindUniform(queue.device(), static_cast<int64_t>(count));
    const Generator generator = Advance(queue.device(), count);
    element::Draw draw = UniformDraw(kFloat, 0, 1, generator.seed, 0);
    draw.first = generator.position;
    queue.Run(Drawing(std::move(kernel), device, draw));
  });
}

}  // extern "C"
}  // namespace opzero::runtime
