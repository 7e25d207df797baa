// The flavors that are loaded, and their streams. The GIL guards everything here.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "python/engine/engine.h"

namespace opzero::python {

// In place of a CUDA device's number.
inline constexpr int kCpu = -1;

class Flavor {
 public:
  // Loads this library, once, and makes it serve host memory or CUDA's from now on.
  static void Select(const std::string& path, bool for_cuda);
  // The first use loads the default.
  static Flavor& For(int device);

  const Engine& engine() const { return *engine_; }
  // Phase 1 of dst = src.
  const Phase1& assign() const { return assign_; }

  // Needs no GIL, but must run in the thread that made the call.
  void Check(aclError status) const {
    if (status != ACL_SUCCESS) throw op::Error(status, engine_->aclGetRecentErrMsg());
  }
  template <typename T>
  T* Checked(T* created) const {
    Check(created == nullptr ? ACL_ERROR_INVALID_PARAM : ACL_SUCCESS);
    return created;
  }

  // Makes it opzero's device in this thread, and leaves CUDA's, which is PyTorch's, alone.
  void UseDevice(int device) const;
  // A cudaStream_t of the device in use.
  aclrtStream Wrapped(int device, void* native);
  bool IsCapturing(void* native) const;

  // A host stream that no other thread has, so that a fault is reported by the call that caused it.
  class HostStream {
   public:
    explicit HostStream(Flavor& flavor);
    HostStream(const HostStream&) = delete;
    HostStream& operator=(const HostStream&) = delete;
    ~HostStream() { flavor_.idle_streams_.push_back(stream_); }

    operator aclrtStream() const { return stream_; }

   private:
    Flavor& flavor_;
    aclrtStream stream_ = nullptr;
  };

 private:
  explicit Flavor(const std::string& path);

  const Engine* engine_;
  Phase1 assign_;
  int (*cuda_is_capturing_)(void*, int*);
  int (*cuda_get_device_)(int*);
  int (*cuda_set_device_)(int);
  std::vector<aclrtStream> idle_streams_;
  std::map<std::pair<int, void*>, aclrtStream> wrapped_streams_;
};

// Owners of what an engine makes.
template <typename T, typename Parameter = const T>
using Owned = std::unique_ptr<T, aclnnStatus (*)(Parameter*)>;
using OwnedExecutor = Owned<aclOpExecutor, aclOpExecutor>;

}  // namespace opzero::python
