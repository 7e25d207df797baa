#include "backends/cuda/families/launch.h"

#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "backends/cuda/fused/schedule.h"
#include "backends/cuda/fused/section.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

constexpr Header kHeaders[] = {
#include "backends/cuda/families/headers.inc"
};

constexpr std::string_view kText = R"(#include "opzero/$0"

extern "C" __global__ void __launch_bounds__($1, $5) $2(const __grid_constant__ $3 p) {
  $4(p);
}
)";

std::string_view UnsignedName(op::DataType dtype) {
  using enum op::DataType;
  constexpr op::DataType kBySizeBits[] = {kUInt8, kUInt16, kUInt32, kUInt64};
  return TypeName(kBySizeBits[BitsFor(op::SizeOf(dtype))]);
}

}  // namespace

DeviceKernel LoadKernel(const KernelFunction& function, std::string_view types) {
  const std::string entry = absl::StrCat(function.name, "Kernel");
  std::string callee(function.name);
  if (!types.empty()) absl::StrAppend(&callee, "<", types, ">");
  return DeviceKernel::Load(
      {.entry = entry,
       .text = absl::Substitute(kText, function.header, kBlockThreads, entry, function.arguments,
                                callee, function.resident_blocks),
       .headers = kHeaders});
}

std::string_view ArithmeticName(op::DataType dtype) {
  return op::kSignedTypes.Contains(dtype) ? UnsignedName(dtype) : TypeName(dtype);
}

std::string_view StorageName(op::DataType dtype) {
  return op::kComplexTypes.Contains(dtype) ? TypeName(dtype) : UnsignedName(dtype);
}

Grid GridOfBlocks(int64_t blocks) {
  // No tensor that fits on a device needs more.
  op::Require(blocks <= std::numeric_limits<int32_t>::max(), "a CUDA kernel cannot have ", blocks,
              " blocks");
  return {.blocks_x = static_cast<uint32_t>(blocks), .threads = kBlockThreads};
}

Grid GridOfItems(int64_t items) { return GridOfBlocks(DivideUp(items, kBlockThreads)); }

}  // namespace opzero::cuda
