// The simulated machine's limits, its one lock, and the way a CUDA call fails.
#pragma once

#include <driver_types.h>

#include <array>
#include <bit>
#include <bitset>
#include <cstdint>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda_sim {

constexpr int kDeviceCount = 2;
// They differ, so that a kernel compiled for one device fails on the other.
constexpr std::array<int, kDeviceCount> kArchitectures = {90, 80};
constexpr size_t kDeviceBytes = size_t{8} << 30;
constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr std::array<unsigned, 3> kMaxBlock = {kMaxThreads, kMaxThreads, 64};
constexpr std::array<unsigned, 3> kMaxGrid = {0x7FFF'FFFF, 65'535, 65'535};
constexpr size_t kMaxSharedBytes = size_t{48} << 10;
constexpr size_t kMaxParameterBytes = 32'764;
constexpr size_t kMaxPitch = 0x7FFF'FFFF;
// NaN in every float type.
constexpr int kDirtyByte = 0xFF;

class Failure : public std::runtime_error {
 public:
  template <typename... Parts>
  explicit Failure(cudaError_t code, const Parts&... parts)
      : std::runtime_error(absl::StrCat(parts...)), code_(code) {}

  cudaError_t code() const { return code_; }

 private:
  cudaError_t code_;
};

template <typename... Parts>
void Require(bool condition, cudaError_t code, const Parts&... parts) {
  if (!condition) throw Failure(code, parts...);
}

// What a call's result pointer points to.
template <typename T>
T& Out(T* pointer) {
  Require(pointer != nullptr, cudaErrorInvalidValue, "the result pointer is null");
  return *pointer;
}

void RequireDevice(int device);

// Never destroyed, since a client's static destructors may still call CUDA.
template <typename T>
T& Global() {
  static T& instance = *new T;
  return instance;
}

// `mutex` guards every Global of the simulated runtime, and is held while a kernel runs.
struct Machine {
  std::mutex mutex;
  std::optional<Failure> fault;
  std::array<std::bitset<kDeviceCount>, kDeviceCount> peers;
  bool reverse_order = false;
  uint64_t launches = 0;
  uint64_t kernel_runs = 0;
  uint64_t compilations = 0;
  uint64_t handles = 0;
  size_t live_handles = 0;
  absl::flat_hash_map<Call, uint64_t> calls_until_failure;

  // Counts one call; true for the one that FailNth chose.
  bool ShouldFail(Call call);
  void ThrowAnyFault() const;
};

// Counts one call, and fails with `code` if FailNth chose it.
void FailIfAsked(Call call, cudaError_t code = cudaErrorMemoryAllocation);

struct HostThread {
  int device = 0;
  // From cudaSetDevice, or from the first call of the runtime that needs one.
  bool has_context = false;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool in_host_function = false;
};

HostThread& ThisThread();

// Runs the body of a CUDA call under the lock, and turns a Failure into the thread's last error.
cudaError_t Api(absl::FunctionRef<void()> body);
// The same for the few calls that need no context, and so still work after a kernel's fault.
cudaError_t ApiDespiteFault(absl::FunctionRef<void()> body);

// Handles are never reused, so a stale one is always noticed.
template <typename Handle, typename Object>
class HandleTable {
 public:
  Handle Add(Object object) {
    // Clear of the small numbers that stand for default streams.
    const auto handle = std::bit_cast<Handle>(++Global<Machine>().handles << 8);
    objects_[handle] = std::move(object);
    ++Global<Machine>().live_handles;
    return handle;
  }

  const Object& Get(Handle handle) const {
    const auto found = objects_.find(handle);
    Require(found != objects_.end(), cudaErrorInvalidResourceHandle,
            "the handle was destroyed or never created");
    return found->second;
  }

  bool Holds(Handle handle) const { return objects_.contains(handle); }

  Object Take(Handle handle) {
    Object object = Get(handle);
    objects_.erase(handle);
    --Global<Machine>().live_handles;
    return object;
  }

  size_t size() const { return objects_.size(); }

 private:
  absl::flat_hash_map<Handle, Object> objects_;
};

}  // namespace opzero::cuda_sim
