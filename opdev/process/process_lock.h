// Locks that never leave the child of a fork waiting for a thread that it does not have.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace opzero {

// Guards the process-wide tables (registry, plan cache, fault texts) and the state of events, none
// of which a warm launch touches. Hold it briefly: a fork waits for it.
[[nodiscard]] std::unique_lock<std::mutex> LockProcessTables();

// How many forks lie between the process that loaded this library and this one.
uint32_t ForkDepth();

// For an object that stays locked while work runs, which a fork cannot wait for.
class ObjectMutex {
 public:
  void lock();
  void unlock();

  // Whether a fork found it locked, so that the object may be half changed. Ask under the lock.
  bool was_abandoned() const { return was_abandoned_; }
  void forget_abandonment() { was_abandoned_ = false; }

 private:
  std::atomic<uint32_t> holder_ = 0;  // One more than the holder's ForkDepth.
  bool was_abandoned_ = false;
};

}  // namespace opzero
