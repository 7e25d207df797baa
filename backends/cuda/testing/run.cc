#include "backends/cuda/testing/run.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>

#include "absl/functional/function_ref.h"
#include "backends/common/testing/evaluator.h"
#include "backends/cuda/fused/fused_kernel.h"
#include "backends/cuda/testing/device_buffer.h"
#include "gtest/gtest.h"
#include "opdev/error.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda {
namespace {

using op::DataType;

// The positions that an access can reach, of which the lowest is rounded down to keep alignment.
struct Extent {
  int64_t lowest;
  int64_t highest;
};

Extent ExtentOf(const Access& access, const op::Shape& extents) {
  constexpr int64_t kWidestVector = 16;
  Extent extent = {access.offset, access.offset};
  const auto extend = [&](int64_t stride, int64_t length) {
    (stride < 0 ? extent.lowest : extent.highest) += stride * (length - 1);
  };
  for (int axis = 0; axis < extents.size(); ++axis) {
    const AxisPad& pad = access.pads[axis];
    extend(access.strides[axis], pad.mode == PadMode::kNone ? extents[axis] : pad.length);
  }
  extend(access.gather.stride, access.gather.length);
  extent.lowest &= -kWidestVector;
  return extent;
}

Bytes Generate(DataType dtype, int64_t count, absl::FunctionRef<op::Scalar()> next) {
  const int size = op::SizeOf(dtype);
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    const op::Scalar value = next().To(dtype);
    std::memcpy(&bytes[i * size], &value.bits(), size);
  }
  return bytes;
}

testing::AssertionResult NearElements(const Bytes& actual, const Bytes& expected, DataType dtype,
                                      double tolerance) {
  for (size_t at = 0; at < actual.size(); at += op::SizeOf(dtype)) {
    const double value = op::Scalar::FromBytes(&actual[at], dtype).ToDouble();
    const double wanted = op::Scalar::FromBytes(&expected[at], dtype).ToDouble();
    if (std::abs(value - wanted) <= tolerance * std::abs(wanted)) continue;
    return testing::AssertionFailure() << "at byte " << at << ": " << value << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

class Trial {
 public:
  Trial(const Sample& sample, const RunOptions& options)
      : sample_(sample), options_(options), slots_(sample.program.access_count) {
    for (const Instruction& instruction : sample.program.instructions) {
      if (HasAccess(instruction)) Prepare(instruction);
    }
  }

  Outcome Evaluate() const {
    Outcome outcome;
    for (const Slot& slot : slots_) outcome.buffers.push_back(slot.contents);
    const auto addresses = Addresses([&](int slot) { return outcome.buffers[slot].data(); });
    EvaluatePlainly(sample_.program, sample_.geometry,
                    {{.addresses = addresses, .fault = &outcome.fault}, sample_.scalars});
    return outcome;
  }

  Outcome Run(const BoundKernel& kernel) const {
    std::vector<DeviceBuffer> buffers;
    buffers.reserve(slots_.size());
    for (const Slot& slot : slots_) {
      buffers.emplace_back(slot.contents, options_.misalignment * op::SizeOf(slot.dtype));
    }
    const DeviceBuffer workspace(Bytes(kernel.workspace_size(), std::byte{0xFF}));
    const DeviceBuffer fault{Bytes(sizeof(uint32_t))};
    const auto addresses = Addresses([&](int slot) { return buffers[slot].data(); });

    const uint64_t launches = cuda_sim::LaunchCount();
    kernel.Run({{addresses, workspace.data(), nullptr, reinterpret_cast<uint32_t*>(fault.data())},
                sample_.scalars});
    EXPECT_EQ(cuda_sim::LaunchCount() - launches, kernel.launch_count());
    if (cudaDeviceSynchronize() != cudaSuccess) op::Fail(cuda_sim::TakeFault());

    Outcome outcome = {.launches = kernel.launch_count(), .workspace = kernel.workspace_size()};
    for (const DeviceBuffer& buffer : buffers) {
      outcome.buffers.push_back(buffer.data() == nullptr ? Bytes() : buffer.Read());
    }
    std::memcpy(&outcome.fault, fault.Read().data(), sizeof outcome.fault);
    return outcome;
  }

  void Compare(const Outcome& actual, const Outcome& expected) const {
    EXPECT_EQ(actual.fault, expected.fault);
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      const Bytes& got = actual.buffers[slot];
      const Bytes& wanted = expected.buffers[slot];
      const DataType dtype = slots_[slot].dtype;
      EXPECT_TRUE(options_.tolerance == 0 ? SameElements(got, wanted, dtype)
                                          : NearElements(got, wanted, dtype, options_.tolerance))
          << "in slot " << slot;
    }
  }

 private:
  struct Slot {
    DataType dtype;
    int owner;  // The slot whose buffer it uses.
    int64_t lowest;
    Bytes contents;
  };

  void Prepare(const Instruction& instruction) {
    const Access& access = sample_.geometry.accesses[instruction.slot];
    const Extent extent = ExtentOf(access, sample_.geometry.extents);
    const int64_t count = extent.highest - extent.lowest + 1;
    const DataType dtype = instruction.dtype;
    Slot& slot = slots_[instruction.slot] = {dtype, instruction.slot, extent.lowest};
    if (sample_.overwrites.contains(instruction.slot)) {
      slot.owner = sample_.overwrites.at(instruction.slot);
    } else if (sample_.index_bounds.contains(instruction.slot)) {
      const int64_t bound = sample_.index_bounds.at(instruction.slot);
      slot.contents = Generate(dtype, count, [&] { return random_() % bound; });
    } else if (instruction.opcode != Opcode::kIndex && instruction.opcode != Opcode::kInside &&
               !access.outside) {
      std::uniform_real_distribution<double> fraction;
      slot.contents = options_.tolerance == 0
                          ? RandomElements(dtype, count, random_)
                          : Generate(dtype, count, [&] { return fraction(random_); });
    }
  }

  std::vector<void*> Addresses(absl::FunctionRef<std::byte*(int)> start_of) const {
    std::vector<void*> addresses;
    addresses.reserve(slots_.size());
    for (const Slot& slot : slots_) {
      std::byte* start = start_of(slot.owner);
      addresses.push_back(start == nullptr ? start : start - slot.lowest * op::SizeOf(slot.dtype));
    }
    return addresses;
  }

  const Sample& sample_;
  const RunOptions& options_;
  std::vector<Slot> slots_;
  std::mt19937_64 random_{1};
};

}  // namespace

Outcome ExpectMatches(const Sample& sample, const RunOptions& options) {
  SCOPED_TRACE(testing::Message() << sample.name << " over " << sample.geometry.extents
                                  << ", reducing axis set " << sample.geometry.reduced_axes
                                  << ", misaligned by " << options.misalignment << "\n"
                                  << ToString(sample.program));
  const std::unique_ptr<FusedKernel> fused = MakeFusedKernel(sample.program, options.tuning);
  const std::unique_ptr<BoundKernel> kernel = fused->Bind(sample.geometry);
  const Trial trial(sample, options);
  const Outcome expected = trial.Evaluate();
  Outcome actual;
  for (const bool reverse : {true, false}) {
    cuda_sim::SetReverseOrder(reverse);
    actual = trial.Run(*kernel);
    trial.Compare(actual, expected);
  }
  return actual;
}

}  // namespace opzero::cuda
