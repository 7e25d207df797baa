#include "tests/stress/heap.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <utility>

namespace harness {
namespace {

constinit thread_local uint64_t calls_until_failure = 0;
constinit std::atomic<int64_t> live_blocks = 0;

void* Allocate(size_t bytes, size_t alignment = alignof(std::max_align_t)) {
  const bool fails = calls_until_failure == 1;
  if (calls_until_failure != 0) --calls_until_failure;
  void* block = nullptr;
  if (fails || posix_memalign(&block, std::max(alignment, sizeof block), bytes) != 0) {
    throw std::bad_alloc();
  }
  ++live_blocks;
  return block;
}

void Release(void* block) {
  if (block != nullptr) --live_blocks;
  std::free(block);
}

}  // namespace

uint64_t FailNthNew(uint64_t n) { return std::exchange(calls_until_failure, n); }

int64_t LiveHeapBlocks() { return live_blocks; }

}  // namespace harness

// The standard library's other forms call these, though a sanitizer's do not.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return harness::Allocate(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void* operator new(size_t bytes) { return harness::Allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return harness::Allocate(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* block) noexcept { harness::Release(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { harness::Release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  harness::Release(block);
}
void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  harness::Release(block);
}
