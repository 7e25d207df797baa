#include "backends/host/testing/new_code.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace opzero::host {
namespace {

std::atomic<int64_t> code_loads = 0;
std::atomic<int> prohibitions = 0;

}  // namespace

int64_t CodeLoads() { return code_loads; }

NoNewCode::NoNewCode() { ++prohibitions; }
NoNewCode::~NoNewCode() { --prohibitions; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
extern "C" int mprotect(void* address, size_t bytes, int protection) noexcept {
  if ((protection & PROT_EXEC) != 0) {
    if (prohibitions > 0) {
      errno = EACCES;
      return -1;
    }
    ++code_loads;
  }
  return static_cast<int>(syscall(SYS_mprotect, address, bytes, protection));
}

}  // namespace opzero::host
