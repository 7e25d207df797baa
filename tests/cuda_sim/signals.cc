#include "tests/cuda_sim/signals.h"

#include <array>
#include <csignal>
#include <cstdio>
#include <memory>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/grid.h"

namespace opzero::cuda_sim {
namespace {

std::array<struct sigaction, NSIG> earlier_actions;

// The thread is in the host's own code, about to die, so the usual care about locks is relaxed.
void ExplainHostTouch(uintptr_t address) {
  const std::unique_lock lock(Global<Machine>().mutex, std::try_to_lock);
  if (lock.owns_lock() && Global<AddressSpace>().Knows(address)) {
    std::fprintf(stderr, "opzero cuda_sim: the host touched %s\n",
                 Global<AddressSpace>().Describe(address).c_str());
  }
}

void OnSignal(int signal, siginfo_t* details, void* context) {
  const bool is_trap = details->si_code > 0;
  if (is_trap && InKernel()) {
    // A GPU gives some value for these divisions, which is no better.
    Fault(cudaErrorLaunchFailure,
          signal == SIGFPE ? "an integer division by zero, or one that overflows"
                           : "a trap: stack overflow, a write to a constant or unreachable code");
  }
  if (is_trap && signal == SIGSEGV) ExplainHostTouch(AddressOf(details->si_addr));
  const struct sigaction& earlier = earlier_actions[signal];
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier, nullptr);
    std::raise(signal);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, details, context);
  } else {
    earlier.sa_handler(signal);
  }
}

// Where the handler runs when a kernel has used up its own stack.
class SignalStack {
 public:
  SignalStack() {
    stack_t current;
    sigaltstack(nullptr, &current);
    if ((current.ss_flags & SS_DISABLE) == 0) return;
    bytes_ = std::make_unique_for_overwrite<std::array<std::byte, kBytes>>();
    const stack_t stack = {.ss_sp = bytes_.get(), .ss_size = kBytes};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() {
    const stack_t none = {.ss_flags = SS_DISABLE};
    if (bytes_ != nullptr) sigaltstack(&none, nullptr);
  }

 private:
  static constexpr size_t kBytes = size_t{128} << 10;

  std::unique_ptr<std::array<std::byte, kBytes>> bytes_;
};

}  // namespace

void CatchSignals() {
  thread_local const SignalStack stack;
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction action = {};
    action.sa_sigaction = OnSignal;
    // A kernel's fault jumps out of the handler, so the signal must not be left blocked.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (const int signal : {SIGSEGV, SIGFPE, SIGILL}) {
      sigaction(signal, &action, &earlier_actions[signal]);
    }
  });
}

}  // namespace opzero::cuda_sim
