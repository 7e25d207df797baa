#include <cstdint>
#include <limits>
#include <memory>
#include <string_view>

#include "absl/strings/substitute.h"
#include "backends/cuda/fused/section.h"
#include "backends/cuda/jit/device_kernel.h"
#include "level0/philox/philox.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

using element::Draw;

constexpr uint32_t kThreads = 256;

constexpr Header kHeaders[] = {
#include "backends/cuda/random/headers.inc"
};

// As in the kernel's text.
struct Parameter {
  void* out;
  int64_t count;
  const void* uploaded;  // If null, the draw is the next member.
  Draw draw;
};

// A thread for each of Philox's blocks.
constexpr std::string_view kText = R"(#include "opzero/prelude.cuh"
#include "opzero/element_math.inc"
#include "opzero/philox.inc"

using Element = $0;
using Block = DrawnBlock<Distribution::$1, Element>;

struct Parameter {
  Element* out;
  int64_t count;
  const Draw* uploaded;
  Draw draw;
};

extern "C" __global__ void draw_values(const __grid_constant__ Parameter p) {
  const Draw draw = p.uploaded != nullptr ? *p.uploaded : p.draw;
  const Block block(draw, int64_t{blockIdx.x} * blockDim.x + threadIdx.x);
  const uint64_t address = reinterpret_cast<uint64_t>(p.out) + block.start * sizeof(Element);
  if (block.IsWithin(p.count) && address % sizeof block.values == 0) {
    StoreVector<Block::kCount>(p.out + block.start, block.values);
  } else {
    block.StoreWithin(p.out, p.count);
  }
}
)";

KernelSource SourceFor(const RandomFill& call) {
  const bool uniform = call.distribution == element::Distribution::kUniform;
  return {.entry = "draw_values",
          .text = absl::Substitute(kText, TypeName(call.dtype), uniform ? "kUniform" : "kNormal"),
          .headers = kHeaders};
}

Grid GridFor(const RandomFill& call) {
  const int64_t blocks = (call.blocks() + kThreads - 1) / kThreads;
  op::Require(blocks <= std::numeric_limits<int32_t>::max(), call.count,
              " elements are more than a device holds");
  return {.blocks_x = static_cast<uint32_t>(blocks), .threads = kThreads};
}

class Random final : public BoundKernel {
 public:
  explicit Random(const RandomFill& call)
      : call_(call), grid_(GridFor(call)), kernel_(DeviceKernel::Load(SourceFor(call))) {}

  void Run(const KernelArguments& arguments) const override {
    Parameter parameter = {.out = arguments.addresses.back(), .count = call_.count};
    if (call_.has_input) {
      parameter.uploaded = arguments.addresses[0];
    } else {
      parameter.draw = DrawAt(arguments.scalars.data());
    }
    kernel_.Launch(grid_, &parameter, arguments.stream);
  }

 private:
  RandomFill call_;
  Grid grid_;
  DeviceKernel kernel_;
};

class RandomFamily final : public KernelFamily {
 public:
  bool takes_strides() const override { return false; }
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<Random>(RandomFill::Of(call));
  }
};

[[maybe_unused]] const bool kRegistered =
    RegisterKernelFamily(RandomCall::kName, "cuda", std::make_unique<RandomFamily>());

}  // namespace
}  // namespace opzero::cuda
