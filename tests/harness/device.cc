#include "tests/harness/device.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>
#include <stdexcept>
#include <string>

#include "opzero/opzero.h"
#include "tests/harness/simulator.h"
#include "tests/reference/samples.h"

namespace harness {
namespace {

constexpr size_t kGuardBytes = 256;
// Differs from the poison, so that a copy which overruns both of its buffers is seen.
constexpr std::byte kGuard{0xA5};

}  // namespace

bool IsFlavor(std::string_view flavor) { return opzGetFlavor() == flavor; }

bool Computes() { return !IsFlavor("legacy"); }

bool IsSampled(size_t index, size_t period) {
  return index % period == 0 || !(IsFlavor("cuda") || IsSimulated());
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
extern "C" size_t __sanitizer_get_current_allocated_bytes();
int64_t LiveHeapBytes() { return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes()); }
#else
int64_t LiveHeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}
#endif

bool HasGuardPages() { return !IsFlavor("cuda"); }

void Succeed(aclError status) {
  if (status != ACL_SUCCESS) {
    throw std::runtime_error("status " + std::to_string(status) + ": " + aclGetRecentErrMsg());
  }
}

void DeviceTest::SetUp() {
  Succeed(aclrtSetDevice(0));
  ref::Reseed();
}

Stream::Stream() { Succeed(aclrtCreateStream(&stream_)); }

Stream::~Stream() { EXPECT_EQ(aclrtDestroyStream(stream_), ACL_SUCCESS) << aclGetRecentErrMsg(); }

DeviceBuffer::DeviceBuffer(const Bytes& contents, Placement placement, size_t shift)
    : guard_before_(placement == Placement::kAfterGuardPage ? 0 : kGuardBytes),
      size_(contents.size()),
      guard_after_(placement == Placement::kBeforeGuardPage ? 0 : kGuardBytes) {
  if (placement == Placement::kBetweenGuardBytes) guard_before_ += shift;
  Allocate(placement);
  WriteAt(0, Bytes(guard_before_, kGuard));
  Write(contents);
  WriteAt(guard_before_ + size_, Bytes(guard_after_, kGuard));
}

DeviceBuffer::~DeviceBuffer() { release_(); }

void DeviceBuffer::Allocate(Placement placement) {
  const size_t bytes = guard_before_ + size_ + guard_after_;
  const bool at_end = placement == Placement::kBeforeGuardPage;
  void* block = nullptr;
  if (placement == Placement::kBetweenGuardBytes) {
    Succeed(aclrtMalloc(&block, bytes, ACL_MEM_MALLOC_NORMAL_ONLY));
    release_ = [block] { aclrtFree(block); };
  } else if (IsSimulated()) {
    block = AllocateSimulatedFlush(bytes, at_end);
    release_ = [block] { FreeSimulatedFlush(block); };
  } else {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t usable = (bytes + page - 1) / page * page;
    const size_t mapped = usable + 2 * page;
    void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    release_ = [mapping, mapped] { munmap(mapping, mapped); };
    is_host_mapping_ = true;
    std::byte* first = static_cast<std::byte*>(mapping) + page;
    if (mprotect(first, usable, PROT_READ | PROT_WRITE) == 0) {
      block = at_end ? first + usable - bytes : first;
    }
  }
  if (block == nullptr) throw std::bad_alloc();
  block_ = static_cast<std::byte*>(block);
}

void DeviceBuffer::Write(const Bytes& contents) const { WriteAt(guard_before_, contents); }

Bytes DeviceBuffer::Read() const { return ReadAt(guard_before_, size_); }

bool DeviceBuffer::GuardsAreIntact() const {
  return ReadAt(0, guard_before_) == Bytes(guard_before_, kGuard) &&
         ReadAt(guard_before_ + size_, guard_after_) == Bytes(guard_after_, kGuard);
}

void DeviceBuffer::WriteAt(size_t offset, const Bytes& bytes) const {
  if (is_host_mapping_ || bytes.empty()) {
    std::ranges::copy(bytes, block_ + offset);
  } else {
    Succeed(aclrtMemcpy(block_ + offset, bytes.size(), bytes.data(), bytes.size(),
                        ACL_MEMCPY_HOST_TO_DEVICE));
  }
}

Bytes DeviceBuffer::ReadAt(size_t offset, size_t count) const {
  if (is_host_mapping_ || count == 0) return {block_ + offset, block_ + offset + count};
  Bytes bytes(count);
  Succeed(aclrtMemcpy(bytes.data(), count, block_ + offset, count, ACL_MEMCPY_DEVICE_TO_HOST));
  return bytes;
}

}  // namespace harness
