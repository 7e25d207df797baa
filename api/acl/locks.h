// The runtime's two locks. Both are safe to take in the child of a fork.
#pragma once

#include <mutex>
#include <shared_mutex>

namespace opzero::runtime {

// Guards the runtime's tables and lists. It is never held across a call to a device.
[[nodiscard]] std::unique_lock<std::mutex> LockTables();

// Waiting for a whole device would spoil a capture on it. So such waits share this lock, and a
// stream enters or leaves a capture only while holding it alone.
std::shared_mutex& CaptureGate();

}  // namespace opzero::runtime
