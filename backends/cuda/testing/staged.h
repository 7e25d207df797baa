// For tests that bind a product themselves, and run it on the simulator.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

#include "backends/cuda/testing/device_buffer.h"
#include "opdev/backend/backend.h"
#include "opdev/graph/element.h"
#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/libraries/control.h"

namespace opzero::cuda {

// The span of a tensor of int8 or floats, with no negative stride. Its gaps hold poison.
struct HostTensor {
  explicit HostTensor(const op::KernelTensor& layout) : tensor(layout) {
    op::Dims last = tensor.shape;
    for (int64_t& position : last) --position;
    bytes.assign(OffsetOf(last) + op::SizeOf(tensor.dtype), std::byte{0xFF});
  }

  // An axis of length 1 repeats.
  int64_t OffsetOf(const op::Dims& index) const {
    int64_t offset = 0;
    for (int axis = 0; axis < index.size(); ++axis) {
      if (tensor.shape[axis] > 1) offset += index[axis] * tensor.strides[axis];
    }
    return offset * static_cast<int64_t>(op::SizeOf(tensor.dtype));
  }

  void Fill(const std::function<float(const op::Dims&)>& value_at) {
    op::Dims index = op::Dims::Filled(tensor.shape.size(), 0);
    for (int64_t left = op::NumElements(tensor.shape); left > 0; --left) {
      const float value = value_at(index);
      uint32_t bits = std::bit_cast<uint32_t>(value);
      if (tensor.dtype == op::DataType::kInt8) bits = static_cast<int32_t>(value);
      if (tensor.dtype == op::DataType::kFloat16) bits = element::ToHalf(value).bits;
      if (tensor.dtype == op::DataType::kBFloat16) bits = element::ToBFloat16(value).bits;
      std::memcpy(&bytes[OffsetOf(index)], &bits, op::SizeOf(tensor.dtype));
      for (int axis = index.size() - 1; axis >= 0 && ++index[axis] == tensor.shape[axis]; --axis) {
        index[axis] = 0;
      }
    }
  }

  op::KernelTensor tensor;
  Bytes bytes;
};

// A whole number from -3 to 3 that depends on all its arguments.
inline float SmallNumber(std::initializer_list<int64_t> place) {
  uint64_t hash = 1;
  for (const int64_t position : place) hash = (hash + position) * 0x9E3779B97F4A7C15U >> 7;
  return static_cast<float>(hash % 7) - 3;
}

// The last operand is the output as it must end up. With `misaligned`, each lies one element past
// an aligned address. Returns how often cuBLASLt ran.
inline uint64_t ExpectWrites(const BoundKernel& kernel, const std::vector<HostTensor>& operands,
                             bool misaligned = false) {
  const auto library_runs = [] {
    const cuda_sim::LibraryRuns runs =
        cuda_sim::LibraryRunCount(cuda_sim::VendorLibrary::kCublasLt);
    return runs.plain + runs.fused;
  };
  const HostTensor& expected = operands.back();
  std::vector<DeviceBuffer> buffers;
  std::vector<void*> addresses;
  for (const HostTensor& operand : operands) {
    const Bytes bytes = &operand == &expected ? HostTensor(expected.tensor).bytes : operand.bytes;
    const size_t skew = misaligned ? op::SizeOf(operand.tensor.dtype) : 0;
    addresses.push_back(buffers.emplace_back(bytes, skew).data());
  }
  const DeviceBuffer workspace{Bytes(kernel.workspace_size(), std::byte{0xFF})};
  const uint64_t launches = cuda_sim::LaunchCount();
  const uint64_t compilations = cuda_sim::CompilationCount();
  const uint64_t runs = library_runs();
  kernel.Run({{addresses, workspace.data(), nullptr}});
  EXPECT_EQ(cuda_sim::LaunchCount() - launches, kernel.launch_count());
  EXPECT_EQ(cuda_sim::CompilationCount(), compilations);
  EXPECT_TRUE(SameElements(buffers.back().Read(), expected.bytes, expected.tensor.dtype));
  return library_runs() - runs;
}

// On a thread of its own, which remembers no offers.
inline void WithCublasEngines(cuda_sim::Engines engines, const std::function<void()>& body) {
  cuda_sim::OfferEngines(cuda_sim::VendorLibrary::kCublasLt, engines);
  std::thread([&] { EXPECT_NO_THROW(body()); }).join();
  cuda_sim::OfferEngines(cuda_sim::VendorLibrary::kCublasLt, cuda_sim::Engines::kAll);
}

}  // namespace opzero::cuda
