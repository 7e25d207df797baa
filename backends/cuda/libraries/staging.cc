#include "backends/cuda/libraries/staging.h"

#include <bit>
#include <utility>

#include "backends/cuda/libraries/library_product.h"

namespace opzero::cuda::libraries {

Cut Cut::Of(int64_t length, int64_t most) {
  if (length <= most) return {length, length};
  constexpr uint64_t kLibraryTileSide = 128;
  const auto step =
      static_cast<int64_t>(std::min(kLibraryTileSide, std::bit_floor<uint64_t>(most)));
  const int64_t parts = DivideUp(length, most / step * step);
  return {length, RoundUp(DivideUp(length, parts), step)};
}

std::optional<BlockProducts> BlockProducts::Bind(
    const Cut& batches, const Cut& rows, const Cut& columns,
    absl::FunctionRef<LibraryCall(const BlockShape&)> call_of) {
  BlockProducts result;
  constexpr int kCorners = 8;
  for (int corner = 0; corner < kCorners; ++corner) {
    const auto part = [&](const Cut& cut, int bit) {
      return cut.PartAt((corner >> bit & 1) * (cut.parts() - 1) * cut.part);
    };
    const BlockShape shape = {part(batches, 0), part(rows, 1), part(columns, 2)};
    std::unique_ptr<BoundKernel>& product = result.products_[shape];
    if (product == nullptr) product = BindLibraryProduct(call_of(shape));
    if (product == nullptr) return std::nullopt;
    result.workspace_size_ =
        std::max(result.workspace_size_, static_cast<int64_t>(product->workspace_size()));
  }
  return result;
}

int64_t BlockProducts::Reserve(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  const int64_t offset = (workspace_size_ + kAlignment - 1) / kAlignment * kAlignment;
  workspace_size_ = offset + bytes;
  return offset;
}

void BlockProducts::Run(const BlockShape& shape, std::span<void* const> addresses,
                        const op::KernelLaunch& launch) const {
  products_.at(shape)->Run({{addresses, launch.workspace, launch.stream}});
}

}  // namespace opzero::cuda::libraries
