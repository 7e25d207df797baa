#include "backends/cuda/runtime/stream.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "backends/cuda/runtime/check.h"
#include "backends/cuda/runtime/owned.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

using runtime::Location;

// CUDA's numbers.
struct Peers {
  int dst;
  int src;
};

// The devices of a copy between two. Memory from cuMemMap or a pool is closed to other devices, and
// then only a call that names both can copy it. A capture may refuse those calls.
std::optional<Peers> PeersOf(const runtime::Transfer& transfer, cudaStream_t stream) {
  if (Devices().count() == 1) return std::nullopt;
  const Location dst = LocationOf(transfer.dst);
  if (dst.kind != Location::kDevice) return std::nullopt;
  const Location src = LocationOf(transfer.src);
  if (src.kind != Location::kDevice || src.device == dst.device || IsCapturing(stream)) {
    return std::nullopt;
  }
  return Peers{CudaNumberOf(dst.device), CudaNumberOf(src.device)};
}

void CopyBytes(void* dst, const void* src, size_t bytes, std::optional<Peers> peers,
               cudaStream_t stream) {
  if (peers) {
    Check(cudaMemcpyPeerAsync(dst, peers->dst, src, peers->src, bytes, stream),
          "cudaMemcpyPeerAsync");
  } else {
    Check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, stream), "cudaMemcpyAsync");
  }
}

// False if CUDA refuses, as its driver may within a device for pitches that it did not choose.
bool CopyRows(const runtime::Transfer& transfer, std::optional<Peers> peers, cudaStream_t stream) {
  const auto [dst, dst_pitch, src, src_pitch, width, rows] = transfer;
  if (peers) {
    const cudaMemcpy3DPeerParms copy = {.srcPtr = {const_cast<void*>(src), src_pitch, width, rows},
                                        .srcDevice = peers->src,
                                        .dstPtr = {dst, dst_pitch, width, rows},
                                        .dstDevice = peers->dst,
                                        .extent = {width, rows, 1}};
    Check(cudaMemcpy3DPeerAsync(&copy, stream), "cudaMemcpy3DPeerAsync");
    return true;
  }
  const cudaError_t error =
      cudaMemcpy2DAsync(dst, dst_pitch, src, src_pitch, width, rows, cudaMemcpyDefault, stream);
  if (error == cudaErrorInvalidValue || error == cudaErrorInvalidPitchValue) {
    cudaGetLastError();
    return false;
  }
  Check(error, "cudaMemcpy2DAsync");
  return true;
}

class CudaEvent final : public runtime::Event {
 public:
  CudaEvent(int device, cudaEvent_t event) : device_(device), event_(event, {device}) {}

  cudaEvent_t native() const { return event_.get(); }

  bool Reached() const override {
    const DeviceScope scope(device_);
    return IsDone(cudaEventQuery(native()), "cudaEventQuery");
  }

  void Wait() const override {
    const DeviceScope scope(device_);
    Check(cudaEventSynchronize(native()), "cudaEventSynchronize");
  }

  float MillisecondsSince(const Event& start) const override {
    const DeviceScope scope(device_);
    float elapsed = 0;
    Check(cudaEventElapsedTime(&elapsed, static_cast<const CudaEvent&>(start).native(), native()),
          "cudaEventElapsedTime");
    return elapsed;
  }

 private:
  int device_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

struct CudaGraph final : runtime::Recording {
  CudaGraph(int device, cudaGraphExec_t graph) : executable(graph, {device}) {}

  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable;
  mutable absl::Mutex mutex;  // CUDA's graphs are not safe for two threads, even to launch.
};

class CudaStream final : public runtime::Stream {
 public:
  CudaStream(int device, cudaStream_t stream, bool owned)
      : device_(device),
        stream_(stream),
        owner_(owned ? stream : nullptr, {device}),
        reads_pageable_in_place_(
            DeviceAttribute(cudaDevAttrPageableMemoryAccess, device) != 0 &&
            DeviceAttribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables, device) != 0) {}

  void Run(const Work& work, uint32_t* fault) override {
    const DeviceScope scope(device_);
    work.Run(stream_, fault);
  }

  void Copy(const runtime::Transfer& transfer) override {
    const DeviceScope scope(device_);
    const auto [dst, dst_pitch, src, src_pitch, width, rows] = transfer;
    const std::optional<Peers> peers = PeersOf(transfer, stream_);
    constexpr size_t kMaxPitch = INT32_MAX;
    const bool fits_one_call = rows > 1 && std::max(dst_pitch, src_pitch) <= kMaxPitch;
    if (!fits_one_call || !CopyRows(transfer, peers, stream_)) {
      // The last row goes first, so that a copy which overruns fails before it has written.
      for (size_t row = rows; row-- > 0;) {
        CopyBytes(static_cast<char*>(dst) + (row * dst_pitch),
                  static_cast<const char*>(src) + (row * src_pitch), width, peers, stream_);
      }
    }
    if (reads_pageable_in_place_ && LocationOf(src).kind == Location::kPageable &&
        !IsCapturing(stream_)) {
      Wait();
    }
  }

  void Fill(void* dst, uint8_t value, size_t bytes) override {
    const DeviceScope scope(device_);
    if (LocationOf(dst).kind == Location::kPageable) {
      Wait();
      std::memset(dst, value, bytes);
    } else {
      Check(cudaMemsetAsync(dst, value, bytes, stream_), "cudaMemsetAsync");
    }
  }

  void Replay(const runtime::Recording& recording) override {
    const DeviceScope scope(device_);
    const auto& graph = static_cast<const CudaGraph&>(recording);
    const absl::MutexLock lock(graph.mutex);
    Check(cudaGraphLaunch(graph.executable.get(), stream_), "cudaGraphLaunch");
  }

  void Record(runtime::Event& event) override {
    const DeviceScope scope(device_);
    Check(cudaEventRecord(static_cast<CudaEvent&>(event).native(), stream_), "cudaEventRecord");
  }

  void Follow(const runtime::Event& event) override {
    const DeviceScope scope(device_);
    Check(cudaStreamWaitEvent(stream_, static_cast<const CudaEvent&>(event).native(), 0),
          "cudaStreamWaitEvent");
  }

  bool Idle() const override {
    const DeviceScope scope(device_);
    return IsDone(cudaStreamQuery(stream_), "cudaStreamQuery");
  }

  void Wait() const override {
    const DeviceScope scope(device_);
    Check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
  }

  bool IsCapturedNatively() const override {
    const DeviceScope scope(device_);
    return IsCapturing(stream_);
  }

  void BeginCapture() override {
    const DeviceScope scope(device_);
    // The other modes forbid allocation, which clients' memory pools do in mid-capture.
    Check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "cudaStreamBeginCapture");
  }

  std::unique_ptr<runtime::Recording> EndCapture() override {
    const DeviceScope scope(device_);
    cudaGraph_t graph = nullptr;
    Check(cudaStreamEndCapture(stream_, &graph), "cudaStreamEndCapture");
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(graph, {device_});
    cudaGraphExec_t executable = nullptr;
    Check(cudaGraphInstantiate(&executable, graph, 0), "cudaGraphInstantiate");
    return std::make_unique<CudaGraph>(device_, executable);
  }

 private:
  int device_;
  cudaStream_t stream_;
  Owned<cudaStream_t, cudaStreamDestroy> owner_;
  // Most devices need pageable memory staged, which the driver does before the call returns. One
  // that shares the host's page tables may read it later, when the caller has freed it.
  bool reads_pageable_in_place_;
};

}  // namespace

std::unique_ptr<runtime::Stream> NewStream(int device, int priority) {
  const DeviceScope scope(device);
  int least = 0;
  int greatest = 0;
  Check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t stream = nullptr;
  // Non-blocking, or any use of CUDA's own default stream would wait for it and spoil its capture.
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                     std::min(greatest + priority, least)),
        "cudaStreamCreateWithPriority");
  return std::make_unique<CudaStream>(device, stream, /*owned=*/true);
}

std::unique_ptr<runtime::Stream> BorrowStream(int device, cudaStream_t native) {
  const DeviceScope scope(device);
  // Its owner's capture must not be disturbed by the question.
  if (!IsCapturing(native)) {
    int number = 0;
    Check(cudaStreamGetDevice(native, &number), "cudaStreamGetDevice");
    if (const int actual = Devices().DeviceOf(number); actual != device) {
      op::FailWith(ACL_ERROR_RT_STREAM_CONTEXT, "the stream is of device ", actual,
                   " but this thread's device is ", device);
    }
  }
  return std::make_unique<CudaStream>(device, native, /*owned=*/false);
}

std::unique_ptr<runtime::Event> NewEvent(int device, bool keeps_time) {
  const DeviceScope scope(device);
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, keeps_time ? cudaEventDefault : cudaEventDisableTiming),
        "cudaEventCreateWithFlags");
  return std::make_unique<CudaEvent>(device, event);
}

Location LocationOf(const void* address) {
  cudaPointerAttributes attributes{};
  Check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeUnregistered) return {};
  if (attributes.type == cudaMemoryTypeHost) {
    // Every device reaches it, even if a hidden one pinned it.
    return {.kind = Location::kPinned, .device = Devices().Find(attributes.device).value_or(0)};
  }
  return {.kind = Location::kDevice, .device = Devices().DeviceOf(attributes.device)};
}

}  // namespace opzero::cuda
