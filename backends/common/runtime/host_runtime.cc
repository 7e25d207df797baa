#include "backends/common/runtime/host_runtime.h"

#include <memory>

#include "absl/base/no_destructor.h"
#include "backends/common/runtime/host_memory.h"
#include "backends/common/runtime/inline_stream.h"
#include "opdev/error.h"

namespace opzero::runtime {
namespace {

class OneHostDevice final : public Runtime {
 public:
  int CountDevices() override { return 1; }
  int Version() override { return 0; }
  void Select(int /*device*/) override {}
  void Wait(int /*device*/) override {}

  bool CanAccessPeer(int /*device*/, int /*peer*/) override { return false; }
  void EnablePeerAccess(int /*device*/, int /*peer*/) override {}

  std::unique_ptr<Stream> CreateStream(int /*device*/, int /*priority*/) override {
    return CreateInlineStream();
  }

  std::unique_ptr<Stream> WrapStream(int /*device*/, void* native) override {
    if (native != nullptr) {
      op::FailWith(ACL_ERROR_RT_FEATURE_NOT_SUPPORT, "this flavor cannot use a CUDA stream");
    }
    return CreateInlineStream();
  }

  std::unique_ptr<Event> CreateEvent(int /*device*/, bool /*keeps_time*/) override {
    return CreateInlineEvent();
  }

  MemoryUsage Usage(int /*device*/) override { return HostMemoryUsage(); }
  Block Allocate(int /*device*/, size_t bytes) override { return AllocateHostMemory(bytes); }
  Block AllocatePinned(int /*device*/, size_t bytes) override { return AllocateHostMemory(bytes); }
  Location Locate(const void* /*address*/) override { return {}; }

  size_t Granularity(int /*device*/) override { return kHugePageSize; }

  Block Reserve(int /*device*/, size_t bytes, size_t alignment) override {
    return ReserveHostAddresses(bytes, alignment);
  }

  std::unique_ptr<PhysicalMemory> AllocatePhysical(int /*device*/, size_t bytes) override {
    return AllocateMovablePages(bytes);
  }
};

}  // namespace

Runtime& HostRuntime() {
  static absl::NoDestructor<OneHostDevice> runtime;
  return *runtime;
}

}  // namespace opzero::runtime
