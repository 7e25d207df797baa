#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace opzero::host {

// One thread's scratch memory.
class ScratchPages {
 public:
  std::byte* Reserve(int64_t bytes) {
    if (bytes > size_) [[unlikely]] {
      // Generous, so that a growing shape seldom comes here. Untouched pages cost nothing.
      const uint64_t size = std::bit_ceil(std::max<uint64_t>(bytes, 4 << 20));
      memory_.reset(static_cast<std::byte*>(::operator new(size, kPage)));
      size_ = static_cast<int64_t>(size);
    }
    return memory_.get();
  }

 private:
  static constexpr std::align_val_t kPage{4096};

  struct Free {
    void operator()(std::byte* memory) const { ::operator delete(memory, kPage); }
  };

  std::unique_ptr<std::byte, Free> memory_;
  int64_t size_ = 0;
};

}  // namespace opzero::host
