// A fork may catch another thread initialising a function's static variable, and the child would
// wait for that thread for ever. With this it runs the initialiser again, as pthread_once does.
#include <unistd.h>

#include <atomic>
#include <cstdint>

// NOLINTBEGIN(readability-*): the linker's names, under --wrap.
extern "C" {

int __real___cxa_guard_acquire(uint64_t* guard);

// The C++ runtime keeps its state in a guard's lower half. The upper half gets the id of the last
// process that came for the variable.
[[gnu::visibility("hidden")]] int __wrap___cxa_guard_acquire(uint64_t* guard) {
  constexpr uint64_t kInitialised = 0xFF;
  constexpr int kHalf = 32;
  const auto process = static_cast<uint64_t>(getpid());
  const std::atomic_ref<uint64_t> word(*guard);
  uint64_t seen = word.load();
  while ((seen & kInitialised) == 0 && seen >> kHalf != process) {
    const bool inherited = seen >> kHalf != 0;
    if (word.compare_exchange_weak(seen, process << kHalf | (inherited ? 0 : seen))) break;
  }
  return __real___cxa_guard_acquire(guard);
}
}
// NOLINTEND(readability-*)
