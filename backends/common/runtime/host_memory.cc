#include "backends/common/runtime/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <string>
#include <system_error>

#include "opdev/error.h"

namespace opzero::runtime {
namespace {

constexpr size_t kAlignment = 256;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;

size_t RoundUp(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }
size_t PageSize() { return sysconf(_SC_PAGESIZE); }
size_t TotalMemory() { return sysconf(_SC_PHYS_PAGES) * PageSize(); }

void RequireGranted(bool granted, size_t bytes) {
  if (!granted) {
    op::FailWith(ACL_ERROR_RT_MEMORY_ALLOCATION, "cannot get ", bytes,
                 " bytes: ", std::generic_category().message(errno));
  }
}

// Replaces whatever is in a range that we own by new pages, or by a bare reservation.
void Replace(void* address, size_t bytes, int protection) {
  RequireGranted(mmap(address, bytes, protection, kAnonymous | MAP_FIXED, -1, 0) != MAP_FAILED,
                 bytes);
}

void Commit(void* address, size_t bytes) {
  Replace(address, bytes, PROT_READ | PROT_WRITE);
  madvise(address, bytes, MADV_HUGEPAGE);
}

Block AllocatePages(size_t bytes) {
  // A kernel that overcommits would agree now, and kill the process later.
  if (bytes > TotalMemory()) {
    op::FailWith(ACL_ERROR_RT_MEMORY_ALLOCATION, "cannot get ", bytes, " bytes: the machine has ",
                 TotalMemory());
  }
  const size_t length = RoundUp(bytes, PageSize());
  Block block = ReserveHostAddresses(length, kHugePageSize);
  Commit(block.get(), length);
  return block;
}

// Private pages that move between their home and where they are mapped. A shared memory file would
// be simpler, but it seldom gets huge pages, and a forked child would write to its parent's data.
class MovablePages final : public PhysicalMemory {
 public:
  explicit MovablePages(size_t bytes) : bytes_(bytes), home_(AllocatePages(bytes)) {}

  void Map(void* address) override { Move(home_.get(), address); }
  void Unmap(void* address) override { Move(address, home_.get()); }

 private:
  void Move(void* from, void* to) const {
    // MREMAP_DONTUNMAP, from Linux 5.7, leaves no hole for another thread's mmap to land in. Older
    // C libraries do not name it.
    constexpr int kDontUnmap = 4;
    if (mremap(from, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED | kDontUnmap, to) ==
        MAP_FAILED) {
      Commit(to, bytes_);
      std::memcpy(to, from, bytes_);
    }
    Replace(from, bytes_, PROT_NONE);
  }

  size_t bytes_;
  Block home_;
};

}  // namespace

MemoryUsage HostMemoryUsage() {
  constexpr size_t kKibibyte = 1024;
  // Unlike the count of free pages, this includes the file cache that the kernel would give up.
  std::ifstream meminfo("/proc/meminfo");
  std::string key;
  size_t value = 0;
  while (meminfo >> key >> value) {
    if (key == "MemAvailable:") return {.free = value * kKibibyte, .total = TotalMemory()};
    meminfo.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return {.free = sysconf(_SC_AVPHYS_PAGES) * PageSize(), .total = TotalMemory()};
}

Block AllocateHostMemory(size_t bytes) {
  if (bytes >= kHugePageSize) return AllocatePages(bytes);
  void* address = std::aligned_alloc(kAlignment, RoundUp(bytes, kAlignment));
  RequireGranted(address != nullptr, bytes);
  return {address, [](void* block) { std::free(block); }};
}

Block ReserveHostAddresses(size_t bytes, size_t alignment) {
  void* range = mmap(nullptr, bytes + alignment, PROT_NONE, kAnonymous, -1, 0);
  RequireGranted(range != MAP_FAILED, bytes);
  const auto start = reinterpret_cast<uintptr_t>(range);
  // The slack around the aligned part stays reserved, and so catches overruns.
  return {static_cast<char*>(range) + (RoundUp(start, alignment) - start),
          [=](void* /*aligned*/) { munmap(range, bytes + alignment); }};
}

std::unique_ptr<PhysicalMemory> AllocateMovablePages(size_t bytes) {
  return std::make_unique<MovablePages>(bytes);
}

}  // namespace opzero::runtime
