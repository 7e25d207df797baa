// A Chrome trace of what calls spend their time on. While it is off, a span costs one load.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace opzero {

void StartProfiler(const char* trace_path);
void StopProfiler();

// A flavor's own profiler, which hears of the same spans.
class NativeProfiler {
 public:
  virtual ~NativeProfiler() = default;

  virtual void Start() const = 0;
  virtual void Stop() const = 0;
  virtual void Enter(const char* name) const = 0;
  virtual void Leave() const = 0;
};

// Returns true, to initialise a constant at namespace scope.
bool RegisterNativeProfiler(const NativeProfiler& profiler);

inline constinit std::atomic<bool> profiling = false;

// Its own lifetime, as an event of the trace. The strings that it is given outlive it.
class TraceSpan {
 public:
  TraceSpan(const char* category, const char* name) {
    if (profiling.load(std::memory_order_relaxed)) [[unlikely]] {
      Begin(category, name);
    }
  }
  TraceSpan(const TraceSpan&) = delete;
  TraceSpan& operator=(const TraceSpan&) = delete;
  ~TraceSpan() {
    if (name_ != nullptr) [[unlikely]] {
      End();
    }
  }

  void set_cache(const char* result) { cache_ = result; }
  void set_bytes(int64_t bytes) { bytes_ = bytes; }

 private:
  void Begin(const char* category, const char* name);
  void End() noexcept;

  const char* category_ = nullptr;
  const char* name_ = nullptr;
  const char* cache_ = nullptr;
  int64_t bytes_ = -1;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace opzero
