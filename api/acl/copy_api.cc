#include <algorithm>
#include <cstdint>
#include <cstring>

#include "acl/acl_rt.h"
#include "api/acl/arguments.h"
#include "opdev/process/last_error.h"
#include "opzero/runtime.h"
#include "runtime/allocations.h"
#include "runtime/devices.h"
#include "runtime/queues.h"

namespace opzero::runtime {
namespace {

// The sides of a copy that the caller has not declared to be device memory. Only a capture asks,
// since a flavor whose devices use host memory cannot tell by address.
struct HostSides {
  bool src = true;
  bool dst = true;
};

HostSides SidesOf(aclrtMemcpyKind kind) {
  RequireEnum(kind, ACL_MEMCPY_DEVICE_TO_DEVICE, "kind");
  return {.src = kind == ACL_MEMCPY_HOST_TO_HOST || kind == ACL_MEMCPY_HOST_TO_DEVICE,
          .dst = kind == ACL_MEMCPY_HOST_TO_HOST || kind == ACL_MEMCPY_DEVICE_TO_HOST};
}

void RequireCapacity(size_t count, size_t capacity) {
  op::Require(count <= capacity, "count is ", count, " but the capacity of dst is ", capacity);
}

void RequireRows(const char* name, const void* address, size_t pitch, size_t width, size_t rows) {
  RequireNotNull(address, name);
  op::Require(width <= pitch, "width is ", width, " but the pitch of ", name, " is ", pitch);
  const uintptr_t room = PTRDIFF_MAX;
  op::Require(width <= room && rows - 1 <= (room - width) / pitch, name, " would span ", rows,
              " x ", pitch, " bytes, more than there are addresses");
}

Transfer Linear(void* dst, size_t capacity, const void* src, size_t count) {
  RequireCapacity(count, capacity);
  return {dst, count, src, count, count, 1};
}

// Rows may interleave, so this looks at the first of each side.
void RequireApart(const Transfer& transfer) {
  const auto dst = reinterpret_cast<uintptr_t>(transfer.dst);
  const auto src = reinterpret_cast<uintptr_t>(transfer.src);
  op::Require(std::max(dst, src) - std::min(dst, src) >= transfer.width, "dst ", transfer.dst,
              " overlaps src ", transfer.src);
}

void RequireReplayable(const void* dst) {
  op::Require(!IsPageable(dst), "dst is ordinary host memory, which captured work cannot write; ",
              "use aclrtMallocHost");
}

// The caller may free pageable memory as soon as the call returns, so the graph reads a copy.
Transfer FromSnapshot(Transfer transfer, CapturedGraph& graph) {
  const Block snapshot =
      ActiveRuntime().AllocatePinned(graph.device, transfer.width * transfer.rows);
  for (size_t row = 0; row < transfer.rows; ++row) {
    std::memcpy(static_cast<char*>(snapshot.get()) + (row * transfer.width),
                static_cast<const char*>(transfer.src) + (row * transfer.src_pitch),
                transfer.width);
  }
  graph.Keep(snapshot);
  transfer.src = snapshot.get();
  transfer.src_pitch = transfer.width;
  return transfer;
}

void Copy(Transfer transfer, HostSides host, Queue& queue) {
  if (transfer.width == 0 || transfer.rows == 0) return;
  RequireRows("dst", transfer.dst, transfer.dst_pitch, transfer.width, transfer.rows);
  RequireRows("src", transfer.src, transfer.src_pitch, transfer.width, transfer.rows);
  if (transfer.dst_pitch == transfer.width && transfer.src_pitch == transfer.width) {
    const size_t count = transfer.width * transfer.rows;
    transfer = Linear(transfer.dst, count, transfer.src, count);
  }
  if (transfer.dst == transfer.src && transfer.dst_pitch == transfer.src_pitch) return;
  RequireApart(transfer);
  if (CapturedGraph* graph = queue.capture()) {
    if (host.dst) RequireReplayable(transfer.dst);
    if (host.src && IsPageable(transfer.src)) transfer = FromSnapshot(transfer, *graph);
  }
  queue.Copy(transfer);
}

void CopyAndWait(const Transfer& transfer, HostSides host) {
  Queue& queue = DefaultQueue();
  Copy(transfer, host, queue);
  queue.Synchronize();
}

void Fill(void* dst, size_t capacity, int32_t value, size_t count, Queue& queue) {
  RequireCapacity(count, capacity);
  if (count == 0) return;
  RequireRows("dst", dst, count, count, 1);
  if (CapturedGraph* graph = queue.capture()) {
    RequireReplayable(dst);
    graph->KeepMemoryAt(dst);
  }
  queue.Enqueue([&](Stream& stream) { stream.Fill(dst, static_cast<uint8_t>(value), count); });
}

// A fill is a kernel, which another device's stream may not be able to run.
int DeviceToFill(const void* dst) {
  const int current = UseDevice();
  if (dst == nullptr) return current;
  const Location location = ActiveRuntime().Locate(dst);
  return location.kind == Location::kDevice ? UseDevice(location.device) : current;
}

}  // namespace

extern "C" {

aclError aclrtMemcpy(void* dst, size_t dstCapacity, const void* src, size_t count,
                     aclrtMemcpyKind kind) {
  return Guard(__func__, [&] { CopyAndWait(Linear(dst, dstCapacity, src, count), SidesOf(kind)); });
}

aclError aclrtMemcpyAsync(void* dst, size_t dstCapacity, const void* src, size_t count,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return Guard(__func__,
               [&] { Copy(Linear(dst, dstCapacity, src, count), SidesOf(kind), QueueOf(stream)); });
}

aclError aclrtMemcpy2d(void* dst, size_t dstPitch, const void* src, size_t srcPitch, size_t width,
                       size_t height, aclrtMemcpyKind kind) {
  return Guard(__func__,
               [&] { CopyAndWait({dst, dstPitch, src, srcPitch, width, height}, SidesOf(kind)); });
}

aclError aclrtMemcpy2dAsync(void* dst, size_t dstPitch, const void* src, size_t srcPitch,
                            size_t width, size_t height, aclrtMemcpyKind kind, aclrtStream stream) {
  return Guard(__func__, [&] {
    Copy({dst, dstPitch, src, srcPitch, width, height}, SidesOf(kind), QueueOf(stream));
  });
}

aclError opzMemcpy(void* dst, const void* src, size_t bytes) {
  return Guard(__func__, [&] { CopyAndWait(Linear(dst, bytes, src, bytes), {}); });
}

aclError opzMemcpyAsync(void* dst, const void* src, size_t bytes, aclrtStream stream) {
  return Guard(__func__, [&] { Copy(Linear(dst, bytes, src, bytes), {}, QueueOf(stream)); });
}

aclError aclrtMemset(void* dst, size_t capacity, int32_t value, size_t count) {
  return Guard(__func__, [&] {
    Queue& queue = DefaultQueue(DeviceToFill(dst));
    Fill(dst, capacity, value, count, queue);
    queue.Synchronize();
  });
}

aclError aclrtMemsetAsync(void* dst, size_t capacity, int32_t value, size_t count,
                          aclrtStream stream) {
  return Guard(__func__, [&] { Fill(dst, capacity, value, count, QueueOf(stream)); });
}

}  // extern "C"
}  // namespace opzero::runtime
