#include "python/extension/copy.h"

#include <deque>
#include <map>
#include <unordered_map>

#include "python/extension/launch.h"

namespace opzero::python {
namespace {

// A host tensor's allocator knows nothing of the copy, and would reuse the memory.
struct HeldForCopy {
  nb::object owner;
  Owned<void, void> done;  // An event.
};

// For each stream, in its order. Never freed, like the flavors.
std::map<aclrtStream, std::deque<HeldForCopy>>& Held() {
  static auto& held = *new std::map<aclrtStream, std::deque<HeldForCopy>>;
  return held;
}

void HoldUntilCopied(const Operand& host, const Place& place, aclrtStream stream) {
  nb::object owner = host.LastingOwner();
  const Flavor& flavor = *place.flavor;
  if (flavor.IsCapturing(place.NativeStream())) {
    // Nothing tells when the caller's graph has been replayed for the last time.
    static auto& captured = *new std::unordered_map<PyObject*, nb::object>;
    captured.try_emplace(owner.ptr(), owner);
    return;
  }
  aclrtEvent event = nullptr;
  flavor.Check(flavor.engine().aclrtCreateEvent(&event));
  HeldForCopy held = {std::move(owner), {event, flavor.engine().aclrtDestroyEvent}};
  flavor.Check(flavor.engine().aclrtRecordEvent(event, stream));
  Held()[stream].push_back(std::move(held));
  ReleaseCopiedTensors();
}

bool HasRun(const HeldForCopy& copy) {
  aclrtEventRecordedStatus status = ACL_EVENT_RECORDED_STATUS_NOT_READY;
  Flavor::For(0).engine().aclrtQueryEventStatus(copy.done.get(), &status);
  return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
}

}  // namespace

void ReleaseCopiedTensors() {
  std::vector<HeldForCopy> finished;  // Freeing one can run Python, so that comes last.
  for (auto& [stream, copies] : Held()) {
    for (; !copies.empty() && HasRun(copies.front()); copies.pop_front()) {
      finished.push_back(std::move(copies.front()));
    }
  }
}

void Copy(nb::handle dst, nb::handle src, bool non_blocking) {
  const Borrowed to(dst, "dst", /*for_writing=*/true);
  const Borrowed from(src, "src", /*for_writing=*/false);
  const Place place = (to.device() == kCpu ? from : to).place();
  const Flavor& flavor = *place.flavor;
  const Engine& engine = flavor.engine();
  const Owned<aclTensor> destination = to.Describe(flavor);
  const Owned<aclTensor> source = from.Describe(flavor);
  if (place.device == kCpu) {
    {
      const nb::gil_scoped_release no_gil;
      flavor.Check(engine.opzCopy(destination.get(), source.get()));
    }
    to.operand().NoteIfWritten();
    return;
  }
  // Nothing else orders the streams of two devices.
  const bool crosses = from.device() != kCpu && from.device() != place.device;
  if (crosses) {
    const Place far = from.place();
    const Launch source_side(far, {});
    const nb::gil_scoped_release no_gil;
    flavor.Check(engine.aclrtSynchronizeStream(source_side.stream()));
  }
  absl::InlinedVector<Operand, 2> on_device;
  const Borrowed* on_host = nullptr;
  for (const Borrowed* side : {&to, &from}) {
    if (side->device() == place.device) on_device.push_back(side->operand());
    if (side->device() == kCpu) on_host = side;
  }
  const Launch launch(place, on_device);
  const bool waits = crosses || launch.must_wait() || (on_host != nullptr && !non_blocking);
  {
    const nb::gil_scoped_release no_gil;
    flavor.Check(engine.opzCopyAsync(destination.get(), source.get(), launch.stream()));
    if (waits) flavor.Check(engine.aclrtSynchronizeStream(launch.stream()));
  }
  to.operand().NoteIfWritten();
  if (waits) {
    ReleaseCopiedTensors();
  } else if (on_host != nullptr) {
    HoldUntilCopied(on_host->operand(), place, launch.stream());
  }
}

}  // namespace opzero::python
