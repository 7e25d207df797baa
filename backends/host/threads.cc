#include "backends/host/threads.h"

#include <omp.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <memory>
#include <new>

#include "opdev/per_thread.h"

namespace opzero::host {
namespace {

// OpenMP's threads do not survive a fork, and it would wait for them for ever.
bool forked = false;
[[maybe_unused]] const int kWatchesForks = pthread_atfork(nullptr, nullptr, [] { forked = true; });

constexpr std::align_val_t kPage{4096};

// ThreadSanitizer cannot see OpenMP's own synchronisation.
#ifdef __SANITIZE_THREAD__
void HappensBefore(void* event) { __tsan_release(event); }
void HappensAfter(void* event) { __tsan_acquire(event); }
#else
void HappensBefore(void* /*event*/) {}
void HappensAfter(void* /*event*/) {}
#endif

struct FreePages {
  void operator()(std::byte* memory) const { ::operator delete(memory, kPage); }
};

}  // namespace

int ThreadCount() { return omp_get_max_threads(); }

int SharesFor(double work) {
  // A few microseconds, which is what a hand-off costs.
  constexpr double kLeastWork = 48 * 1024;
  if (work < 2 * kLeastWork) return 1;
  return static_cast<int>(std::min<double>(work / kLeastWork, ThreadCount()));
}

[[gnu::no_sanitize("thread")]] void RunShares(int shares, absl::FunctionRef<void(int)> run) {
  if (shares == 1 || forked || omp_in_parallel() != 0) {
    for (int share = 0; share < shares; ++share) run(share);
    return;
  }
  std::exception_ptr failure;
  HappensBefore(&run);
  // Always the whole team, since OpenMP ends and starts threads when its size changes.
#pragma omp parallel for schedule(static, 1)
  for (int share = 0; share < shares; ++share) {
    HappensAfter(&run);
    try {
      run(share);
    } catch (...) {
#pragma omp critical(opzero_failure)
      failure = std::current_exception();
    }
    HappensBefore(&failure);
  }
  HappensAfter(&failure);
  if (failure) std::rethrow_exception(failure);
}

std::byte* Scratch(int64_t bytes) {
  struct Pages {
    std::unique_ptr<std::byte, FreePages> memory;
    int64_t size = 0;
  };
  Pages& scratch = PerThread<Pages>();
  if (bytes > scratch.size) [[unlikely]] {
    // Generous, so that a growing shape seldom comes here. Untouched pages cost nothing.
    const uint64_t size = std::bit_ceil(std::max<uint64_t>(bytes, 4 << 20));
    scratch.memory.reset(static_cast<std::byte*>(::operator new(size, kPage)));
    scratch.size = static_cast<int64_t>(size);
  }
  return scratch.memory.get();
}

}  // namespace opzero::host
