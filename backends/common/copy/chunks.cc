#include "backends/common/copy/chunks.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace opzero::copy {
namespace {

op::Shape StagedShape(const StridedCopy& copy) {
  op::Shape shape = copy.shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (copy.src.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

StridedCopy Slice(StridedCopy copy, int axis, int64_t start, int64_t length) {
  copy.shape[axis] = length;
  for (Side* side : {&copy.dst, &copy.src}) {
    side->data += start * side->strides[axis] * op::SizeOf(side->dtype);
  }
  return copy;
}

void Cut(const StridedCopy& copy, int64_t capacity, std::vector<StridedCopy>& chunks) {
  const op::Shape staged = StagedShape(copy);
  const int64_t count = op::NumElements(staged);
  if (count <= capacity) {
    chunks.push_back(copy);
    return;
  }
  int axis = 0;
  while (staged[axis] == 1) ++axis;
  const int64_t length = staged[axis];
  const int64_t step = std::max<int64_t>(capacity / (count / length), 1);
  for (int64_t start = 0; start < length; start += step) {
    Cut(Slice(copy, axis, start, std::min(step, length - start)), capacity, chunks);
  }
}

// From the lowest address to just past the highest.
struct Extent {
  intptr_t begin = INTPTR_MAX;
  intptr_t end = INTPTR_MIN;
};

Extent ExtentOf(const op::Shape& shape, const Side& side) {
  const auto first = reinterpret_cast<intptr_t>(side.data);
  const int64_t size = op::SizeOf(side.dtype);
  Extent extent{first, first + size};
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t reach = (shape[axis] - 1) * side.strides[axis] * size;
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

bool IsSafeOrder(const std::vector<StridedCopy>& chunks) {
  Extent unread;
  for (const StridedCopy& chunk : std::views::reverse(chunks)) {
    const Extent written = ExtentOf(chunk.shape, chunk.dst);
    if (written.begin < unread.end && unread.begin < written.end) return false;
    const Extent read = ExtentOf(chunk.shape, chunk.src);
    unread = {std::min(unread.begin, read.begin), std::max(unread.end, read.end)};
  }
  return true;
}

}  // namespace

int64_t StagedCount(const StridedCopy& copy) { return op::NumElements(StagedShape(copy)); }

std::vector<StridedCopy> Chunks(const StridedCopy& copy, int64_t capacity) {
  std::vector<StridedCopy> chunks;
  Cut(copy, capacity, chunks);
  return chunks;
}

bool OrderForOverlap(std::vector<StridedCopy>& chunks) {
  if (IsSafeOrder(chunks)) return true;
  std::ranges::reverse(chunks);
  return IsSafeOrder(chunks);
}

Relay Through(const StridedCopy& copy, std::byte* buffer, op::DataType dtype) {
  const op::Shape shape = StagedShape(copy);
  Side staged{buffer, dtype, op::DenseStrides(shape)};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) staged.strides[axis] = 0;
  }
  return {.in = {shape, staged, copy.src}, .out = {copy.shape, copy.dst, staged}};
}

}  // namespace opzero::copy
