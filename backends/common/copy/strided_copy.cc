#include "backends/common/copy/strided_copy.h"

#include <algorithm>
#include <cstdint>

#include "opdev/graph/layout.h"

namespace opzero::copy {
namespace {

// A copy engine pays for each row, so a kernel is better at narrower ones.
constexpr int64_t kNarrowestRowBytes = 64;

void Reverse(StridedCopy& copy, int axis) {
  for (Side* side : {&copy.dst, &copy.src}) {
    side->data += (copy.shape[axis] - 1) * side->strides[axis] * op::SizeOf(side->dtype);
    side->strides[axis] = -side->strides[axis];
  }
}

// Adds an innermost axis, as part of the one before where both sides run on evenly.
void Append(StridedCopy& copy, int64_t length, int64_t dst_stride, int64_t src_stride) {
  if (copy.shape.empty() || copy.dst.strides.back() != dst_stride * length ||
      copy.src.strides.back() != src_stride * length) {
    copy.shape.push_back(1);
    copy.dst.strides.push_back(0);
    copy.src.strides.push_back(0);
  }
  copy.shape.back() *= length;
  copy.dst.strides.back() = dst_stride;
  copy.src.strides.back() = src_stride;
}

}  // namespace

StridedCopy Simplified(StridedCopy copy, Side StridedCopy::* leader) {
  for (int axis = 0; axis < copy.shape.size(); ++axis) {
    if (copy.shape[axis] > 1 && (copy.*leader).strides[axis] < 0) Reverse(copy, axis);
  }
  StridedCopy result = copy;
  result.shape = result.dst.strides = result.src.strides = {};
  for (const int64_t entry : AxesByStride((copy.*leader).strides)) {
    const int axis = static_cast<int>(entry);
    if (copy.shape[axis] == 1) continue;
    Append(result, copy.shape[axis], copy.dst.strides[axis], copy.src.strides[axis]);
  }
  if (result.shape.empty()) Append(result, 1, 1, 1);
  return result;
}

bool Repeats(const StridedCopy& copy) {
  for (int axis = 0; axis < copy.shape.size(); ++axis) {
    if (copy.shape[axis] > 1 && copy.src.strides[axis] == 0) return true;
  }
  return false;
}

std::optional<runtime::Transfer> AsTransfer(const StridedCopy& copy) {
  const auto [shape, dst, src] = Simplified(copy);
  if (dst.dtype != src.dtype || shape.size() > 2 || dst.strides.back() != 1 ||
      src.strides.back() != 1) {
    return std::nullopt;
  }
  const auto bytes = [size = op::SizeOf(dst.dtype)](int64_t count) {
    return static_cast<size_t>(count * size);
  };
  const size_t width = bytes(shape.back());
  if (shape.size() == 1) return runtime::Transfer{dst.data, width, src.data, width, width, 1};
  if (width < kNarrowestRowBytes || std::min(dst.strides[0], src.strides[0]) < shape.back()) {
    return std::nullopt;
  }
  return runtime::Transfer{dst.data, bytes(dst.strides[0]),        src.data, bytes(src.strides[0]),
                           width,    static_cast<size_t>(shape[0])};
}

}  // namespace opzero::copy
