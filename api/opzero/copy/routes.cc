#include "api/opzero/copy/routes.h"

#include <algorithm>
#include <vector>

#include "api/opzero/copy/chain.h"
#include "backends/common/copy/chunks.h"
#include "backends/common/copy/engine.h"
#include "backends/common/copy/host_loops.h"
#include "executor/planner/overlap.h"
#include "opdev/error.h"
#include "runtime/allocations.h"
#include "runtime/devices.h"

namespace opzero::copy {
namespace {

using runtime::Location;

Location Locate(const Side& side) {
  // Where devices use host memory, they reach all of it.
  if (ActiveEngine() != Engine::kDeviceKernels) return {.kind = Location::kDevice};
  const Location location = ActiveRuntime().Locate(side.data);
  if (location.kind == Location::kDevice) runtime::UseDevice(location.device);
  return location;
}

Sharing SharingOf(const StridedCopy& copy) {
  const auto view = [&](const Side& side) {
    return MemoryView{reinterpret_cast<intptr_t>(side.data), op::SizeOf(side.dtype),
                      Layout{copy.shape, side.strides}};
  };
  return CompareViews(view(copy.src), view(copy.dst));
}

// The cast happens once, on the way into a buffer or out of it, so either dtype may be staged.
op::DataType NarrowerType(const StridedCopy& copy) {
  return op::SizeOf(copy.dst.dtype) < op::SizeOf(copy.src.dtype) ? copy.dst.dtype : copy.src.dtype;
}

std::vector<StridedCopy> ChunksOf(const StridedCopy& copy, op::DataType staged) {
  return Chunks(copy, kChunkBytes / op::SizeOf(staged));
}

std::byte* BufferFor(const StridedCopy& copy, op::DataType staged, int device, Chain& chain) {
  return chain.DeviceBuffer(device, std::min(StagedCount(copy) * op::SizeOf(staged), kChunkBytes));
}

std::vector<StridedCopy> OverlappingChunks(const StridedCopy& copy) {
  std::vector<StridedCopy> chunks = ChunksOf(copy, NarrowerType(copy));
  op::Require(OrderForOverlap(chunks), "dst overlaps src in a way that needs more than ",
              kChunkBytes, " bytes of staging; copy by way of a third tensor");
  return chunks;
}

void RelayOnDevice(const StridedCopy& copy, const std::vector<StridedCopy>& chunks, int device,
                   Chain& chain) {
  const op::DataType staged = NarrowerType(copy);
  std::byte* buffer = BufferFor(copy, staged, device, chain);
  for (const StridedCopy& chunk : chunks) {
    const Relay relay = Through(chunk, buffer, staged);
    chain.Move(relay.in, device);
    chain.Move(relay.out, device);
  }
}

void FromPinned(const StridedCopy& copy, int device, Chain& chain) {
  if (Repeats(copy)) {
    // Each element crosses the bus once.
    RelayOnDevice(copy, ChunksOf(copy, NarrowerType(copy)), device, chain);
  } else {
    chain.Move(copy, device);
  }
}

// The host only packs, in its own memory's order, and does so while the chunk before is under way.
void FromPageable(const StridedCopy& copy, int device, Chain& chain) {
  const op::DataType staged = copy.src.dtype;
  const std::vector<StridedCopy> chunks = ChunksOf(Simplified(copy, &StridedCopy::src), staged);
  chain.PinnedBuffer(0);
  if (chunks.size() > 1) chain.PinnedBuffer(1);
  chain.Wait();
  for (size_t turn = 0; turn < chunks.size(); ++turn) {
    const Relay relay = Through(chunks[turn], chain.PinnedBuffer(turn), staged);
    RunOnHost(relay.in);
    if (turn > 0) chain.Wait();
    FromPinned(relay.out, device, chain);
  }
}

// The host only unpacks, and does so while the next chunk is under way.
void ToPageable(const StridedCopy& copy, int device, Chain& chain) {
  const op::DataType staged = copy.dst.dtype;
  const std::vector<StridedCopy> chunks = ChunksOf(copy, staged);
  const auto relay = [&](size_t turn) {
    return Through(chunks[turn], chain.PinnedBuffer(turn), staged);
  };
  chain.Move(relay(0).in, device);
  for (size_t turn = 0; turn < chunks.size(); ++turn) {
    chain.Wait();
    if (turn + 1 < chunks.size()) chain.Move(relay(turn + 1).in, device);
    RunOnHost(relay(turn).out);
  }
}

// Only transfers cross between the devices, so they need no peer access.
void BetweenDevices(const StridedCopy& copy, int to, int from, Chain& chain) {
  const op::DataType staged = NarrowerType(copy);
  std::byte* near = BufferFor(copy, staged, from, chain);
  std::byte* far = BufferFor(copy, staged, to, chain);
  for (const StridedCopy& chunk : ChunksOf(copy, staged)) {
    const Relay sent = Through(chunk, near, staged);
    const Relay received = Through(chunk, far, staged);
    if (AsTransfer(received.in)) {
      chain.Move(received.in, from);
      chain.Move(received.out, to);
    } else if (AsTransfer(sent.out)) {
      chain.Move(sent.in, from);
      chain.Move(sent.out, to);
    } else {
      chain.Move(sent.in, from);
      chain.Move({sent.in.shape, received.in.dst, sent.in.dst}, from);
      chain.Move(received.out, to);
    }
  }
}

void OnHost(const StridedCopy& copy, bool overlaps, Chain& chain) {
  if (!overlaps) {
    chain.Wait();
    RunOnHost(copy);
    return;
  }
  const std::vector<StridedCopy> chunks = OverlappingChunks(copy);
  std::byte* buffer = chain.PinnedBuffer(0);
  chain.Wait();
  for (const StridedCopy& chunk : chunks) {
    const Relay relay = Through(chunk, buffer, NarrowerType(copy));
    RunOnHost(relay.in);
    RunOnHost(relay.out);
  }
}

// A graph holds neither the host's steps nor another device's kernels.
void RequireCapturable(const char* name, const Side& side, bool is_transfer, int device) {
  op::Require(!runtime::IsPageable(side.data), name, " is ordinary host memory, which a captured ",
              "copy cannot use; use aclrtMallocHost");
  const Location location = Locate(side);
  if (!is_transfer && location.kind == Location::kDevice && location.device != device) {
    op::FailWith(ACL_ERROR_RT_STREAM_CONTEXT, name, " is on device ", location.device,
                 ", where a capture on device ", device, " cannot cast or rearrange it");
  }
}

}  // namespace

void Route(const StridedCopy& copy, runtime::Queue& queue, Mode mode) {
  const Sharing sharing = SharingOf(copy);
  if (sharing == Sharing::kIdentical && copy.dst.dtype == copy.src.dtype) return;
  const bool overlaps = sharing != Sharing::kNone;
  const bool is_transfer = !overlaps && AsTransfer(copy);
  if (queue.capture() != nullptr) {
    RequireCapturable("dst", copy.dst, is_transfer, queue.device());
    RequireCapturable("src", copy.src, is_transfer, queue.device());
  }

  const Location dst = Locate(copy.dst);
  const Location src = Locate(copy.src);
  const auto sides = [&](Location::Kind kind) { return (dst.kind == kind) + (src.kind == kind); };
  int device = src.kind == Location::kDevice ? src.device : queue.device();
  if (dst.kind == Location::kDevice) device = dst.device;

  Chain chain(queue);
  if (sides(Location::kDevice) == 0 &&
      (sides(Location::kPageable) > 0 || mode == Mode::kBlocking)) {
    OnHost(copy, overlaps, chain);
  } else if (src.kind == Location::kPageable) {
    FromPageable(copy, device, chain);
  } else if (dst.kind == Location::kPageable) {
    ToPageable(copy, device, chain);
  } else if (sides(Location::kDevice) == 2 && src.device != device && !is_transfer) {
    BetweenDevices(copy, device, src.device, chain);
  } else if (overlaps) {
    RelayOnDevice(copy, OverlappingChunks(copy), device, chain);
  } else if (sides(Location::kPinned) == 2) {
    // A transfer from host to host would wait for the device.
    chain.Launch(copy, device);
  } else if (src.kind == Location::kPinned) {
    FromPinned(copy, device, chain);
  } else {
    chain.Move(copy, device);
  }
  chain.Finish();
}

}  // namespace opzero::copy
