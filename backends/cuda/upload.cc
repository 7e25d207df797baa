#include "backends/cuda/upload.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "absl/strings/substitute.h"
#include "backends/cuda/jit/device_kernel.h"

namespace opzero::cuda {
namespace {

// A launch copies its whole parameter, so small uploads get a kernel of their own.
constexpr int64_t kSmallCapacity = 1024;
constexpr int64_t kLargeCapacity = 32000;
constexpr uint32_t kThreads = 256;

// The kernel's parameter is a prefix of this.
struct Parcel {
  std::byte* address;
  int64_t size;
  std::byte bytes[kLargeCapacity];
};

constexpr std::string_view kText = R"(#include "opzero/prelude.cuh"

struct Parcel {
  uint8_t* address;
  int64_t size;
  uint8_t bytes[$0];
};

extern "C" __global__ void upload(const __grid_constant__ Parcel p) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < p.size) p.address[at] = p.bytes[at];
}
)";

KernelSource UploadSource(int64_t bytes) {
  const int64_t capacity = bytes <= kSmallCapacity ? kSmallCapacity : kLargeCapacity;
  return {.entry = "upload", .text = absl::Substitute(kText, capacity)};
}

class Upload final : public BoundKernel {
 public:
  explicit Upload(int64_t bytes)
      : bytes_(bytes), kernel_(DeviceKernel::Load(UploadSource(bytes))) {}

  int launch_count() const override {
    return static_cast<int>((bytes_ + kLargeCapacity - 1) / kLargeCapacity);
  }

  void Run(const KernelArguments& arguments) const override {
    const std::span<const std::byte> source = std::as_bytes(arguments.scalars);
    Parcel parcel;
    for (int64_t done = 0; done < bytes_; done += kLargeCapacity) {
      parcel.address = static_cast<std::byte*>(arguments.addresses[0]) + done;
      parcel.size = std::min(bytes_ - done, kLargeCapacity);
      std::memcpy(parcel.bytes, &source[done], parcel.size);
      const auto blocks = static_cast<uint32_t>((parcel.size + kThreads - 1) / kThreads);
      kernel_.Launch({.blocks_x = blocks, .threads = kThreads}, &parcel, arguments.stream);
    }
  }

 private:
  int64_t bytes_;
  DeviceKernel kernel_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindUpload(int64_t bytes) { return std::make_unique<Upload>(bytes); }

}  // namespace opzero::cuda
