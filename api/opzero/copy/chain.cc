#include "api/opzero/copy/chain.h"

#include <array>
#include <exception>
#include <map>
#include <memory>
#include <optional>

#include "api/opzero/copy/work.h"
#include "backends/common/copy/engine.h"
#include "opdev/process/log.h"

namespace opzero::copy {

// Everything in it is made when first needed.
struct Chain::Staging {
  struct OnDevice {
    runtime::Block buffer;
    std::unique_ptr<runtime::Event> handover;
    std::shared_ptr<runtime::Queue> helper;  // Unless this is the stream's own device.
  };

  std::array<runtime::Block, 2> pinned;
  std::map<int, OnDevice> devices;
};

Chain::~Chain() {
  // After a failure, a graph must not replay half a copy, and steps that were queued must still
  // come before the stream's later work.
  if (runtime::CapturedGraph* graph = home_.capture(); graph != nullptr && under_way_)
    graph->spoiled = true;
  try {
    Finish();
  } catch (const std::exception& error) {
    Log().warn("part of a failed copy may still be running: {}", error.what());
  }
}

void Chain::Move(const StridedCopy& copy, int device) {
  const std::optional<runtime::Transfer> transfer =
      ActiveEngine() == Engine::kDeviceKernels ? AsTransfer(copy) : std::nullopt;
  if (transfer) {
    current_->Copy(*transfer);
    under_way_ = true;
  } else {
    Launch(copy, device);
  }
}

void Chain::Launch(const StridedCopy& copy, int device) {
  SwitchTo(device);
  if (ActiveEngine() == Engine::kHostLoops) {
    QueueHostLoops(copy, *current_);
  } else {
    QueueKernel(copy, *current_);
  }
  under_way_ = true;
}

void Chain::Wait() { current_->stream().Wait(); }

void Chain::Finish() {
  SwitchTo(home_.device());
  under_way_ = false;
}

std::byte* Chain::DeviceBuffer(int device, int64_t bytes) {
  // A replay may run beside this stream, so it cannot share the stream's buffer. On the host the
  // steps are over when the call returns, so there is no reason to keep one.
  runtime::CapturedGraph* graph = home_.capture();
  if (graph != nullptr || ActiveEngine() != Engine::kDeviceKernels) {
    const runtime::Block& own = own_buffers_.emplace_back(ActiveRuntime().Allocate(device, bytes));
    if (graph != nullptr) graph->Keep(own);
    return static_cast<std::byte*>(own.get());
  }
  runtime::Block& buffer = staging().devices[device].buffer;
  if (buffer == nullptr) buffer = ActiveRuntime().Allocate(device, kChunkBytes);
  return static_cast<std::byte*>(buffer.get());
}

std::byte* Chain::PinnedBuffer(size_t turn) {
  runtime::Block& buffer = staging().pinned[turn % 2];
  if (buffer == nullptr) buffer = ActiveRuntime().AllocatePinned(home_.device(), kChunkBytes);
  return static_cast<std::byte*>(buffer.get());
}

Chain::Staging& Chain::staging() {
  runtime::Queue::CopyStaging& slot = home_.copy_staging();
  if (!lock_) lock_ = std::unique_lock(slot.mutex);
  if (slot.mutex.was_abandoned()) {
    // The old buffers may be half made, so they are never destroyed.
    std::construct_at(&slot.contents);
    slot.mutex.forget_abandonment();
  }
  if (slot.contents == nullptr) slot.contents = std::make_shared<Staging>();
  return *static_cast<Staging*>(slot.contents.get());
}

void Chain::SwitchTo(int device) {
  if (device == current_->device()) return;
  runtime::Queue* next = &home_;
  if (device != home_.device()) {
    std::shared_ptr<runtime::Queue>& helper = staging().devices[device].helper;
    if (helper == nullptr) {
      helper = std::make_shared<runtime::Queue>(device, ActiveRuntime().CreateStream(device, 0));
    }
    next = helper.get();
  }
  std::unique_ptr<runtime::Event>& handover = staging().devices[current_->device()].handover;
  if (handover == nullptr) {
    handover = ActiveRuntime().CreateEvent(current_->device(), /*keeps_time=*/false);
  }
  current_->stream().Record(*handover);
  next->stream().Follow(*handover);
  current_ = next;
}

}  // namespace opzero::copy
