// Stands between a test and the system's mprotect, to count the code that it loads or to forbid
// that.
#pragma once

#include <cstdint>

namespace opzero::host {

// How often memory has been made executable.
int64_t CodeLoads();

// While it lives, memory cannot be made executable, as under SELinux or systemd's
// MemoryDenyWriteExecute.
class NoNewCode {
 public:
  NoNewCode();
  NoNewCode(const NoNewCode&) = delete;
  NoNewCode& operator=(const NoNewCode&) = delete;
  ~NoNewCode();
};

}  // namespace opzero::host
