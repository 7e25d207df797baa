// The flavor under test, its streams and its memory.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "acl/acl.h"

namespace harness {

using Bytes = std::vector<std::byte>;

// What outputs, gaps and workspaces hold before a run.
inline constexpr std::byte kPoison{0xFF};

bool IsFlavor(std::string_view flavor);
// False on legacy, which must launch and write nothing.
bool Computes();

// For thinning out a product of dtypes and layouts. Always true, except that on the CUDA flavors,
// where each combination costs a compilation, it is true for one `index` in every `period`.
bool IsSampled(size_t index, size_t period);

// Throws, with the library's message, unless `status` is success.
void Succeed(aclError status);

// The bytes that the process holds from malloc and new.
int64_t LiveHeapBytes();

// The fixture of every case: selects device 0.
class DeviceTest : public testing::Test {
 protected:
  void SetUp() override;
};

class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  aclrtStream get() const { return stream_; }

 private:
  aclrtStream stream_ = nullptr;
};

enum class Placement : uint8_t {
  kBetweenGuardBytes,
  // Where a stray read is caught too: the next byte on that side cannot be touched.
  kBeforeGuardPage,
  kAfterGuardPage,
};

// False on a real GPU.
bool HasGuardPages();

// Device memory that starts with given contents. With none, its address is null.
class DeviceBuffer {
 public:
  // Between guard bytes, the contents start `shift` bytes past an aligned address.
  explicit DeviceBuffer(const Bytes& contents, Placement placement = Placement::kBetweenGuardBytes,
                        size_t shift = 0);
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  void* data() const { return size_ == 0 ? nullptr : block_ + guard_before_; }
  size_t size() const { return size_; }

  void Write(const Bytes& contents) const;
  Bytes Read() const;
  bool GuardsAreIntact() const;

 private:
  void Allocate(Placement placement);
  void WriteAt(size_t offset, const Bytes& bytes) const;
  Bytes ReadAt(size_t offset, size_t count) const;

  size_t guard_before_;
  size_t size_;
  size_t guard_after_;
  std::byte* block_ = nullptr;
  bool is_host_mapping_ = false;
  std::function<void()> release_;
};

}  // namespace harness
