#include "opdev/process_lock.h"

#include <pthread.h>

namespace opzero {
namespace {

constinit std::mutex mutex;

// Before the library's other handlers, so that a fork takes this lock after theirs, as threads do.
[[gnu::constructor(101)]] void HoldAcrossForks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

}  // namespace

std::unique_lock<std::mutex> LockProcessTables() { return std::unique_lock(mutex); }

}  // namespace opzero
