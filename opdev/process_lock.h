#pragma once

#include <mutex>

namespace opzero {

// Guards the process-wide tables (registry, plan cache, fault texts), none of which a warm call
// touches. Hold it briefly. A fork waits for it, so a child never inherits it locked.
[[nodiscard]] std::unique_lock<std::mutex> LockProcessTables();

}  // namespace opzero
