#include "opdev/process/process_lock.h"

#include <pthread.h>

namespace opzero {
namespace {

constinit std::mutex mutex;
constinit uint32_t fork_depth = 0;

// Before the library's other handlers but the log's, so that a fork takes this lock after theirs,
// as threads do.
[[gnu::constructor(102)]] void HoldAcrossForks() {
  pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                 [] {
                   ++fork_depth;
                   mutex.unlock();
                 });
}

}  // namespace

std::unique_lock<std::mutex> LockProcessTables() { return std::unique_lock(mutex); }

uint32_t ForkDepth() { return fork_depth; }

void ObjectMutex::lock() {
  const uint32_t here = fork_depth + 1;
  uint32_t before = 0;
  while ((before = holder_.exchange(here)) == here) holder_.wait(here);
  was_abandoned_ |= before != 0;
}

void ObjectMutex::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

}  // namespace opzero
