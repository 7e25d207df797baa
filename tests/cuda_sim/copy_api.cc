// The CUDA runtime's copies and fills. Each waits no longer than NVIDIA's "API synchronization
// behavior" promises: a blocking copy from pageable memory, for one, is only staged when it
// returns.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <cstring>
#include <vector>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim {
namespace {

enum class Place : uint8_t { kPageable, kPinned, kDevice };
enum class Mode : uint8_t { kBlocking, kAsync };
enum class Devices : uint8_t { kInferred, kNamed };

struct Extent {
  size_t width, height;
};

// One side of a copy.
struct Rows {
  uintptr_t address;
  size_t pitch;
  Place place;
  int device = 0;
  std::bitset<kDeviceCount> closed_to = {};  // By a mapping's access rights.

  std::byte* Row(size_t row) const { return PointerTo(address + row * pitch); }
  Span Cover(Extent extent) const { return {address, (extent.height - 1) * pitch + extent.width}; }
};

// Visits the regions under `span`. Only mappings may follow one another.
void ForEachRegion(Span span, cudaError_t code, absl::FunctionRef<void(const Region&)> visit) {
  auto& memory = Global<AddressSpace>();
  for (uintptr_t at = span.begin; at < span.end();) {
    const Region* region = memory.Find(at);
    if (region == nullptr || (at != span.begin && region->kind != Region::Kind::kMapping)) {
      throw Failure(code, "a copy or fill of ", span.size, " bytes reaches ", memory.Describe(at));
    }
    Require(
        region->kind != Region::Kind::kMapping || std::ranges::max(region->rights) != Right::kNone,
        code, "cuMemSetAccess was not called for the mapping");
    visit(*region);
    at = region->span.end();
  }
}

Rows Locate(const void* pointer, size_t pitch, Extent extent) {
  Rows rows = {AddressOf(pointer), pitch, Place::kPageable};
  Require(pointer != nullptr, cudaErrorInvalidValue, "the address is null");
  Require(pitch >= extent.width && (extent.height == 1 || pitch <= kMaxPitch),
          cudaErrorInvalidPitchValue, "a pitch of ", pitch, " for rows of ", extent.width,
          " bytes");
  Require(extent.height <= (UINTPTR_MAX - rows.address) / pitch, cudaErrorInvalidValue,
          "the range passes the end of the address space");
  if (Global<AddressSpace>().Knows(rows.address)) {
    ForEachRegion(rows.Cover(extent), cudaErrorInvalidValue, [&](const Region& region) {
      rows.place = region.on_device() ? Place::kDevice : Place::kPinned;
      rows.device = region.device;
      if (region.kind != Region::Kind::kMapping) return;
      for (int device = 0; device < kDeviceCount; ++device) {
        if (region.rights[device] == Right::kNone) rows.closed_to.set(device);
      }
    });
  }
  return rows;
}

// When the work runs. The memory may have gone since it was queued.
void Open(const Rows& rows, Extent extent) {
  if (rows.place == Place::kPageable) return;
  const Span span = rows.Cover(extent);
  ForEachRegion(span, cudaErrorIllegalAddress, [&](const Region& region) {
    const uintptr_t end = std::min(span.end(), region.span.end());
    for (uintptr_t at = std::max(span.begin, region.span.begin); at < end;) {
      at = Global<AddressSpace>().Open(region, at).end();
    }
  });
}

void CopyNow(const Rows& to, const Rows& from, Extent extent) {
  Open(to, extent);
  Open(from, extent);
  for (size_t row = 0; row < extent.height; ++row) {
    std::memmove(to.Row(row), from.Row(row), extent.width);
  }
}

void RequireDirection(const Rows& to, const Rows& from, cudaMemcpyKind kind) {
  if (kind == cudaMemcpyDefault) return;
  Require(kind <= cudaMemcpyDeviceToDevice, cudaErrorInvalidMemcpyDirection, "no such direction");
  const auto fits = [](const Rows& rows, bool called_device) {
    return rows.place != (called_device ? Place::kPageable : Place::kDevice);
  };
  Require(fits(to, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice) &&
              fits(from, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice),
          cudaErrorInvalidValue, "the direction of the copy does not match its addresses");
}

Task StagedCopy(const Rows& to, const Rows& from, Extent extent) {
  auto buffer = std::make_shared<std::vector<std::byte>>(extent.width * extent.height);
  const Rows staged = {AddressOf(buffer->data()), extent.width, Place::kPageable};
  CopyNow(staged, from, extent);
  return {[to, staged, extent, buffer = std::move(buffer)] { CopyNow(to, staged, extent); }};
}

void Copy(void* destination, size_t destination_pitch, const void* source, size_t source_pitch,
          Extent extent, cudaMemcpyKind kind, cudaStream_t handle, Mode mode,
          Devices devices = Devices::kInferred) {
  auto& scheduler = Global<Scheduler>();
  const StreamPtr stream = scheduler.GetStream(handle);
  if (extent.width == 0 || extent.height == 0) return;
  const Rows to = Locate(destination, destination_pitch, extent);
  const Rows from = Locate(source, source_pitch, extent);
  RequireDirection(to, from, kind);
  if (devices == Devices::kInferred && to.place == Place::kDevice && from.place == Place::kDevice) {
    Require(!to.closed_to[from.device] && !from.closed_to[to.device], cudaErrorInvalidValue,
            "only a peer copy reaches a mapping that is closed to the other device");
    // cuda.h lets this fail for any pitches that the driver did not choose.
    Require(extent.height == 1 || (to.pitch | from.pitch) % 2 == 0, cudaErrorInvalidValue,
            "a copy of rows within device memory has an odd pitch");
  }
  const uintptr_t distance =
      std::max(to.address, from.address) - std::min(to.address, from.address);
  Require(distance == 0 || distance >= extent.width, cudaErrorInvalidValue,
          "the two sides of the copy overlap");
  if (mode == Mode::kBlocking) scheduler.RequireNoStrictCapture("a blocking copy");

  // A graph keeps the addresses, pageable or not, and reads them when it runs.
  if (!stream->capturing() && from.place == Place::kPageable && to.place == Place::kDevice) {
    if (mode == Mode::kBlocking) scheduler.Finish(scheduler.Awaited(*stream));
    scheduler.Enqueue(*stream, StagedCopy(to, from, extent));
    return;
  }
  const OperationPtr copy = scheduler.Enqueue(*stream, {[=] { CopyNow(to, from, extent); }});
  const auto device_sides = std::ranges::count(std::array{to.place, from.place}, Place::kDevice);
  const bool waits = mode == Mode::kBlocking ? device_sides < 2
                                             : device_sides == 0 || to.place == Place::kPageable;
  if (waits) scheduler.Finish(copy);
}

void Fill(void* address, size_t pitch, int value, Extent extent, cudaStream_t handle, Mode mode) {
  auto& scheduler = Global<Scheduler>();
  const StreamPtr stream = scheduler.GetStream(handle);
  if (extent.width == 0 || extent.height == 0) return;
  const Rows rows = Locate(address, pitch, extent);
  Require(rows.place != Place::kPageable, cudaErrorInvalidValue,
          "the device cannot fill pageable host memory");
  if (mode == Mode::kBlocking) scheduler.RequireNoStrictCapture("a blocking fill");
  const auto action = [=] {
    Open(rows, extent);
    for (size_t row = 0; row < extent.height; ++row) {
      std::memset(rows.Row(row), value, extent.width);
    }
  };
  const OperationPtr fill = scheduler.Enqueue(*stream, {action});
  if (mode == Mode::kBlocking && rows.place == Place::kPinned) scheduler.Finish(fill);
}

void CopyPeer(void* to, size_t to_pitch, int to_device, const void* from, size_t from_pitch,
              int from_device, Extent extent, cudaStream_t handle, Mode mode) {
  RequireDevice(to_device);
  RequireDevice(from_device);
  const auto is_on = [](const void* address, int device) {
    const Region* region = Global<AddressSpace>().Find(AddressOf(address));
    return region == nullptr || !region->on_device() || region->device == device;
  };
  Require(is_on(to, to_device) && is_on(from, from_device), cudaErrorInvalidValue,
          "a side of the copy is not on the device that was named");
  Copy(to, to_pitch, from, from_pitch, extent, cudaMemcpyDeviceToDevice, handle, mode,
       Devices::kNamed);
}

}  // namespace

extern "C" {

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                         size_t height, cudaMemcpyKind kind) {
  return Api([&] { Copy(dst, dpitch, src, spitch, {width, height}, kind, {}, Mode::kBlocking); });
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return Api([&] { Copy(dst, dpitch, src, spitch, {width, height}, kind, stream, Mode::kAsync); });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return cudaMemcpy2D(dst, count, src, count, count, 1, kind);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(dst, count, src, count, count, 1, kind, stream);
}

cudaError_t cudaMemcpyPeer(void* dst, int dstDevice, const void* src, int srcDevice, size_t count) {
  return Api([&] {
    CopyPeer(dst, count, dstDevice, src, count, srcDevice, {count, 1}, {}, Mode::kBlocking);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice,
                                size_t count, cudaStream_t stream) {
  return Api([&] {
    CopyPeer(dst, count, dstDevice, src, count, srcDevice, {count, 1}, stream, Mode::kAsync);
  });
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* p, cudaStream_t stream) {
  return Api([&] {
    Require(p != nullptr, cudaErrorInvalidValue, "the parameters are null");
    const auto is_origin = [](cudaPos at) { return at.x == 0 && at.y == 0 && at.z == 0; };
    Require(p->srcArray == nullptr && p->dstArray == nullptr && is_origin(p->srcPos) &&
                is_origin(p->dstPos) && p->extent.depth == 1,
            cudaErrorNotSupported, "the simulator copies only one plane, from its origin");
    CopyPeer(p->dstPtr.ptr, p->dstPtr.pitch, p->dstDevice, p->srcPtr.ptr, p->srcPtr.pitch,
             p->srcDevice, {p->extent.width, p->extent.height}, stream, Mode::kAsync);
  });
}

cudaError_t cudaMemset2D(void* devPtr, size_t pitch, int value, size_t width, size_t height) {
  return Api([&] { Fill(devPtr, pitch, value, {width, height}, {}, Mode::kBlocking); });
}

cudaError_t cudaMemset2DAsync(void* devPtr, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return Api([&] { Fill(devPtr, pitch, value, {width, height}, stream, Mode::kAsync); });
}

cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cudaMemset2D(devPtr, count, value, count, 1);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return cudaMemset2DAsync(devPtr, count, value, count, 1, stream);
}

}  // extern "C"

}  // namespace opzero::cuda_sim
