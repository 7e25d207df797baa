#pragma once

#include <xmmintrin.h>

#include <atomic>
#include <exception>

#include "absl/functional/function_ref.h"

namespace opzero::host {

// The shares of one parallel call, dealt into lots that any thread may run with the same result.
class Job {
 public:
  Job(int shares, int lots, absl::FunctionRef<void(int)> run)
      : run_(run), shares_(shares), lots_(lots) {}

  int lots() const { return lots_; }

  // Rounds, and flushes subnormals, as the thread that made the job does.
  void RunLot(int lot) noexcept {
    const unsigned own = _mm_getcsr();
    const bool differs = ((own ^ float_control_) & ~_MM_EXCEPT_MASK) != 0;
    if (differs) _mm_setcsr(float_control_);
    try {
      for (int share = lot; share < shares_; share += lots_) run_(share);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
    if (differs) _mm_setcsr(own);
  }

  // For when every lot is done.
  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  absl::FunctionRef<void(int)> run_;
  int shares_;
  int lots_;
  unsigned float_control_ = _mm_getcsr();
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

}  // namespace opzero::host
